/* Named lists: @github and its kin, and the host's own. */
#pragma once

#include <stdbool.h>

#define PRESET_DIRECTORY "/etc/egress/presets"
#define PRESET_NAME_SIZE 64
#define PRESET_PATH_SIZE (sizeof(PRESET_DIRECTORY "/.txt") + PRESET_NAME_SIZE)

/* Brings what follows the '@' to lower case. -EINVAL unless it is letters, digits, '-' and '_'. */
int preset_parse_name(const char *text, char name[PRESET_NAME_SIZE]);

/* Whether the host has a file for `name`, which then replaces a built-in preset. */
bool preset_find_file(const char *name, char path[PRESET_PATH_SIZE]);

/* A built-in preset's host names, ending with NULL; NULL if there is no such preset. */
const char *const *preset_find_built_in(const char *name);
