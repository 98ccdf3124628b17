/*
 * Resources that free themselves at scope exit:
 *
 *     AUTO_CLOSE int fd = open(...);
 *     AUTO(policy_free) struct policy *policy = NULL;
 *     ...
 *     *out = TAKE(policy);
 */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Makes AUTO(release) available for variables of the pointer type `type`. */
#define DEFINE_CLEANUP(type, release)                                            \
    /* NOLINTNEXTLINE(bugprone-macro-parentheses): `type` is a type. */          \
    __attribute__((unused)) static inline void release##_at_exit(type *variable) \
    {                                                                            \
        if (*variable)                                                           \
            release(*variable);                                                  \
    }

#define AUTO(release) __attribute__((cleanup(release##_at_exit)))
#define AUTO_FREE __attribute__((cleanup(free_and_clear)))
#define AUTO_CLOSE __attribute__((cleanup(close_and_clear)))

/* Moves a pointer or a descriptor out of its variable, which then releases nothing. */
#define TAKE(variable) TAKE_LEAVING(variable, NULL)
#define TAKE_FD(variable) TAKE_LEAVING(variable, -1)
#define TAKE_LEAVING(variable, empty)            \
    ({                                           \
        __typeof__(variable) taken = (variable); \
        (variable) = (empty);                    \
        taken;                                   \
    })

/* `variable` is the address of any pointer from malloc. */
static inline void free_and_clear(void *variable)
{
    free(TAKE(*(void **)variable));
}

/* Ignores a negative descriptor, and keeps errno. */
static inline void close_and_clear(int *fd)
{
    int saved = errno;

    if (*fd >= 0)
        close(TAKE_FD(*fd));
    errno = saved;
}

DEFINE_CLEANUP(FILE *, fclose)
DEFINE_CLEANUP(DIR *, closedir)
