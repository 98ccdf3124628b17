#include "user/worker/crumbs.h"

#include <event2/event.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "common/macros.h"

#define CRUMB_SIZE 16

/* A cell is never reused. When all are taken, the heap serves. */
static _Alignas(CRUMB_SIZE) char cells[65536][CRUMB_SIZE];
static size_t cells_used;

static bool is_crumb(const void *memory)
{
    return (uintptr_t)memory - (uintptr_t)cells < sizeof(cells);
}

static void *allocate(size_t size)
{
    return size <= CRUMB_SIZE && cells_used < ARRAY_SIZE(cells) ? cells[cells_used++]
                                                                : malloc(size);
}

static void *resize(void *memory, size_t size)
{
    if (!is_crumb(memory))
        return realloc(memory, size);

    void *moved = malloc(size);

    return moved ? memcpy(moved, memory, MIN(size, CRUMB_SIZE)) : NULL;
}

static void release(void *memory)
{
    if (!is_crumb(memory))
        free(memory);
}

void crumbs_install(void)
{
    event_set_mem_functions(allocate, resize, release);
}
