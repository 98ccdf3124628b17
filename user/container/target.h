/* A container as the host sees it. Everything in it, its files included, may be hostile. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

struct target {
    int process; /* a pidfd, readable once the container has ended */
    int network_namespace;
    int cgroup;
    int resolv_conf; /* or -1 */
};

#define TARGET_NONE {-1, -1, -1, -1}
#define AUTO_TARGET __attribute__((cleanup(target_close)))

/* Opens the namespace and cgroup of the container whose first process is `pid`. */
int target_open(pid_t pid, struct target *target);

/* For a container that already runs: checks its capabilities, and opens its resolv.conf. */
int target_inspect(struct target *target, pid_t pid);

/* Opens `path` as the container's resolv.conf. No link leads out of the folder `root`. */
int target_open_resolv_conf(struct target *target, const char *root, const char *path);

/* Fails if the set of capabilities `held`, a bit each, is enough to get around a lock. */
int target_check_capabilities(uint64_t held);

void target_close(struct target *target);
