#include "common/sort.h"

#include <stdint.h>
#include <string.h>

#include "common/macros.h"

#define INSERTION_SORT_MAX 24

static void insertion_sort(const char **lines, size_t count, size_t depth)
{
    for (size_t i = 1; i < count; i++) {
        const char *line = lines[i];
        size_t at = i;

        for (; at && strcmp(lines[at - 1] + depth, line + depth) > 0; at--)
            lines[at] = lines[at - 1];
        lines[at] = line;
    }
}

/* The lines agree in their first `depth` bytes. */
static void radix_sort(const char **lines, const char **spare, size_t count, size_t depth)
{
    uint32_t ends[128] = {0};

    if (count <= INSERTION_SORT_MAX) {
        insertion_sort(lines, count, depth);
        return;
    }
    for (size_t i = 0; i < count; i++)
        ends[(uint8_t)lines[i][depth]]++;
    for (uint32_t byte = 0, start = 0; byte < ARRAY_SIZE(ends); byte++) {
        uint32_t size = ends[byte];

        ends[byte] = start;
        start += size;
    }
    for (size_t i = 0; i < count; i++)
        spare[ends[(uint8_t)lines[i][depth]]++] = lines[i];
    memcpy(lines, spare, count * sizeof(*lines));

    /* Lines in the first group have ended, and are in order. */
    for (size_t byte = 1; byte < ARRAY_SIZE(ends); byte++) {
        if (ends[byte] - ends[byte - 1] > 1)
            radix_sort(lines + ends[byte - 1], spare, ends[byte] - ends[byte - 1], depth + 1);
    }
}

void sort_ascii(const char **lines, const char **spare, size_t count)
{
    radix_sort(lines, spare, count, 0);
}
