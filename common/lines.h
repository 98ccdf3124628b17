/*
 * Text files as people save them: UTF-8, or UTF-16 after a byte-order mark, with any line end.
 *
 *     AUTO_LINES struct lines lines = {0};
 *
 *     if ((r = lines_read(&lines, path, limit)) < 0)
 *         return r;
 *     for (char *line; (line = lines_next(&lines));)
 *         use(lines_tidy(line), lines.number);
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum lines_encoding {
    LINES_UTF8,
    LINES_UTF16_LITTLE,
    LINES_UTF16_BIG,
};

struct lines {
    char *text; /* UTF-8, without the mark. Malformed UTF-8 is kept for the caller to judge. */
    char *rest;
    uint32_t number; /* of the last line returned, from 1 */
    enum lines_encoding encoding;
};

#define AUTO_LINES __attribute__((cleanup(lines_release)))

void lines_release(struct lines *lines);

/* Reads a file of at most `limit` bytes. One that is not text gives -EINVAL. */
int lines_read(struct lines *lines, const char *path, size_t limit);

/* The same for bytes in memory, which it copies. `name` is for messages. */
int lines_decode(struct lines *lines, const char *name, const void *bytes, size_t size);

/* The next line, without its LF, CRLF or CR, or NULL at the end. The caller may change it. */
char *lines_next(struct lines *lines);

/*
 * Undoes what pasting from a page or a word processor does, in place: every kind of blank becomes a
 * space, invisible characters go, and both ends are trimmed. Returns the new start.
 */
char *lines_tidy(char *line);

/*
 * Adds the ASCII `line` to the end of a file's bytes, in their own encoding and line ends.
 * `*bytes` is from malloc, and may move.
 */
int lines_append(const char *name, char **bytes, size_t *size, const char *line);
