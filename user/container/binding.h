/* The execution binding: whether the lock that the sentinel describes holds this very process. */
#pragma once

#include "common/json.h"

/*
 * Has the supervisor compare the sentinel with the kernel, and checks that the caller is in the
 * locked cgroup and network namespace. On success the caller owns `*status`, the supervisor's
 * reply.
 */
int binding_verify(json_t **status);
