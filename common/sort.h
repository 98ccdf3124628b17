/* With qsort(), ordering a long allowlist would take longer than all the rest of loading it. */
#pragma once

#include <stddef.h>

/* A stable radix sort. `spare` has room for `count` pointers. */
void sort_ascii(const char **lines, const char **spare, size_t count);
