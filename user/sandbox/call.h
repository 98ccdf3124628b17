/*
 * A system call of the workload that waits for init's answer.
 *
 * The workload can change its memory at any time, so what init reads there never justifies
 * CALL_PROCEED. Init either does the work itself, on its own copy, or lets the call go on to a
 * kernel that refuses whatever is forbidden.
 */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/types.h>

/* An answer is 0, -errno or one of these. */
#define CALL_PROCEED 1  /* the kernel carries the call out */
#define CALL_ANSWERED 2 /* by call_return_descriptor() */

struct call {
    int listener;
    uint64_t id;
    pid_t thread;
    const char *name;
    uint64_t arguments[6];
};

int call_receive(int listener, struct call *call);

void call_answer(const struct call *call, int answer);

/* Answers with a copy of `fd`. Returns CALL_ANSWERED, or -errno to answer with. */
int call_return_descriptor(const struct call *call, int fd, int open_flags);

/* The calls below return -1 on failure, with no message. */

int call_read(const struct call *call, uint64_t address, void *out, size_t size);

int call_read_path(const struct call *call, uint64_t address, char path[PATH_MAX]);

/* A number from the caller's /proc/PID/status, such as "Umask:" in base 8. */
long call_status_field(const struct call *call, const char *label, int base);

/*
 * An O_PATH descriptor for `path` as the caller means it from its descriptor `folder`. An empty
 * path gives that descriptor's own file. `resolve` is as for openat2().
 */
int call_locate(const struct call *call, int folder, const char *path, int flags, uint64_t resolve);

/* The path under /proc that leads to one of init's own descriptors. */
#define CALL_OWN_LINK(fd) call_own_link((char[32]){0}, (fd))
char *call_own_link(char link[32], int fd);

/* The canonical path of one of init's own descriptors. */
int call_path_of(int fd, char path[PATH_MAX]);
