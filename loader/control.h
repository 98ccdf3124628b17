/*
 * The supervisor's control socket: one JSON request and one JSON reply a connection. Anyone may ask
 * `status` and `refusals`; the rest is for root.
 *
 *     {"command": "status"}     the fields of `weir status --json`
 *     {"command": "refusals"}   {"refusals": [log lines]}, the latest ones
 *     {"command": "reload"}
 *     {"command": "allow" or "deny", "rule": TEXT, "seconds": N, "save": BOOLEAN}
 *     {"command": "cut"}, {"command": "resume"}, {"command": "stop"}
 *
 * A reply may carry "diagnostics", lines about the policy. A failure has "error" and "errno".
 */
#pragma once

#include "common/json.h"
#include "loader/paths.h"

/*
 * Sends `request` and waits for the reply, which the caller then owns, also after a failure that
 * the supervisor reported. -ECONNREFUSED means that no supervisor runs.
 */
int control_call(const struct paths *paths, const json_t *request, json_t **reply);
