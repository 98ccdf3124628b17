/* Strings: bounded copies, strict numbers, and other people's text made safe to show. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/macros.h"

/* Copies as much as fits, always with a terminator. False if the text was cut. */
bool text_copy(char *out, size_t size, const char *text);

/* snprintf that answers whether everything fitted. */
bool text_format(char *out, size_t size, const char *format, ...) PRINTF_LIKE(3);

/*
 * Copies `text` as valid UTF-8 that cannot drive a terminal or begin a new line: control, format
 * and malformed bytes become \xNN. Cuts at a whole character. Returns `out`.
 */
char *text_escape(char *out, size_t size, const char *text);

/* text_escape into a buffer that lives to the end of the enclosing block. */
#define ESCAPED(text) text_escape((char[1024]){0}, 1024, (text))

bool text_starts_with(const char *text, const char *prefix);
bool text_ends_with(const char *text, const char *suffix);

/* Cuts ASCII white space from both ends, in place. Returns the new start. */
char *text_trim(char *text);

/* Decimal digits and nothing else, between `least` and `most`. */
bool text_to_number(const char *text, uint64_t least, uint64_t most, uint64_t *number);

/* A number of seconds, or a number followed by s, m, h or d. At most a year. */
bool text_to_seconds(const char *text, uint64_t *seconds);

/* Writes 2 * `count` hexadecimal digits and a terminator. */
void text_hex(char *out, const void *bytes, size_t count);
