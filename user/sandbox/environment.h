/* The command's environment: what describes the terminal and locale, and nothing else unasked. */
#pragma once

#include "user/sandbox/view.h"

#define ENVIRONMENT_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* Builds it from this process's own and `variables`, which are NAME or NAME=VALUE and win. */
int environment_build(struct words variables, const struct account *account,
                      const struct view *view, struct text_list *environment);

/* Adds NAME=VALUE unless NAME has a value. */
int environment_offer(struct text_list *environment, const char *assignment);

/* The value of `name`, which may be followed by '=', or NULL. */
const char *environment_value(const struct text_list *environment, const char *name);
