#include "common/lines.h"

#include <stdbool.h>
#include <string.h>
#include <unictype.h>
#include <unistr.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "common/file.h"
#include "common/text.h"

#define UTF8_MARK "\xef\xbb\xbf"
#define ZERO_WIDTH_NON_JOINER 0x200c
#define ZERO_WIDTH_JOINER 0x200d

static int decode_utf16(struct lines *lines, const char *name, const uint8_t *bytes, size_t *size)
{
    size_t high = lines->encoding == LINES_UTF16_LITTLE;
    size_t count = *size / 2;
    AUTO_FREE uint16_t *units = calloc(count + 1, sizeof(*units));

    if (!units)
        return fail_memory();
    for (size_t i = 0; i < count; i++)
        units[i] = bytes[2 * i + high] << 8 | bytes[2 * i + !high];
    if (*size % 2 || u16_check(units, count))
        return fail(EINVAL, "%s: its UTF-16 is malformed or cut short; save it again as UTF-8",
                    name);

    /* The last unit is a terminator. */
    if (!(lines->text = (char *)u16_to_u8(units, count + 1, NULL, size)))
        return fail_memory();
    --*size;
    return 0;
}

/* Takes over `bytes`, which have a terminator, so that a large file is not copied. */
static int adopt(struct lines *lines, const char *name, char *bytes, size_t size)
{
    int r;

    *lines = (struct lines){.text = bytes};
    if (text_starts_with(bytes, "\xff\xfe") || text_starts_with(bytes, "\xfe\xff")) {
        AUTO_FREE uint8_t *encoded = (uint8_t *)TAKE(lines->text);

        lines->encoding = encoded[0] == 0xff ? LINES_UTF16_LITTLE : LINES_UTF16_BIG;
        size -= 2;
        if ((r = decode_utf16(lines, name, encoded + 2, &size)) < 0)
            return r;
    } else if (text_starts_with(bytes, UTF8_MARK)) {
        size -= strlen(UTF8_MARK);
        memmove(bytes, bytes + strlen(UTF8_MARK), size + 1);
    }
    if (strlen(lines->text) != size)
        return fail(EINVAL,
                    "%s: holds NUL bytes, so it is neither UTF-8 nor UTF-16 with a byte-order "
                    "mark; save it as plain text in UTF-8",
                    name);
    lines->rest = lines->text;
    return 0;
}

int lines_decode(struct lines *lines, const char *name, const void *bytes, size_t size)
{
    char *copy = malloc(size + 1);

    if (!copy)
        return fail_memory();
    memcpy(copy, bytes, size);
    copy[size] = '\0';
    return adopt(lines, name, copy, size);
}

int lines_read(struct lines *lines, const char *path, size_t limit)
{
    char *bytes;
    size_t size;
    int r = file_read(path, limit, &bytes, &size);

    return r < 0 ? r : adopt(lines, path, bytes, size);
}

void lines_release(struct lines *lines)
{
    free(lines->text);
    *lines = (struct lines){0};
}

static size_t line_end_length(const char *end)
{
    return end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0';
}

char *lines_next(struct lines *lines)
{
    char *line = lines->rest;

    if (!line || !*line)
        return NULL;

    char *end = line + strcspn(line, "\r\n");

    lines->rest = end + line_end_length(end);
    lines->number++;
    *end = '\0';
    return line;
}

static bool is_invisible(ucs4_t character, bool follows_ascii)
{
    /* In Persian and the Indic scripts the joiners are spelling. */
    if (character == ZERO_WIDTH_NON_JOINER || character == ZERO_WIDTH_JOINER)
        return follows_ascii;
    return uc_is_general_category_withtable(character, UC_CATEGORY_MASK_Cf);
}

char *lines_tidy(char *line)
{
    uint8_t *start = (uint8_t *)line;
    uint8_t *out = start;

    while (*out > ' ' && *out < 0x80)
        out++;
    for (const uint8_t *in = out; *in;) {
        ucs4_t character = *in;
        int length = *in < 0x80 ? 1 : u8_strmbtouc(&character, in);

        if (length < 0) {
            *out++ = *in++;
            continue;
        }
        if (uc_is_property_white_space(character))
            *out++ = ' ';
        else if (!is_invisible(character, out == start || out[-1] < 0x80))
            out = (uint8_t *)memmove(out, in, length) + length;
        in += length;
    }
    while (out > start && out[-1] == ' ')
        out--;
    *out = '\0';
    while (*line == ' ')
        line++;
    return line;
}

static char *encode_ascii(char *out, enum lines_encoding encoding, const char *text)
{
    for (; *text; text++) {
        if (encoding == LINES_UTF16_BIG)
            *out++ = '\0';
        *out++ = *text;
        if (encoding == LINES_UTF16_LITTLE)
            *out++ = '\0';
    }
    return out;
}

int lines_append(const char *name, char **bytes, size_t *size, const char *line)
{
    AUTO_LINES struct lines lines = {0};
    char line_end[3] = "\n";
    int r = lines_decode(&lines, name, *bytes, *size);

    if (r < 0)
        return r;

    const char *first_end = strpbrk(lines.text, "\r\n");
    char *grown = realloc(*bytes, *size + 2 * (strlen(line) + 2 * strlen("\r\n")));

    if (!grown)
        return fail_memory();
    if (first_end)
        text_copy(line_end, line_end_length(first_end) + 1, first_end);

    char *out = grown + *size;

    if (*lines.text && !text_ends_with(lines.text, "\n") && !text_ends_with(lines.text, "\r"))
        out = encode_ascii(out, lines.encoding, line_end);
    out = encode_ascii(out, lines.encoding, line);
    out = encode_ascii(out, lines.encoding, line_end);
    *bytes = grown;
    *size = out - grown;
    return 0;
}
