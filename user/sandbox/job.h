/*
 * Makes weir look like the command to its caller: signals go to the command, and weir stops when it
 * stops. The command stays in the caller's session and process group, so the terminal needs no
 * relay.
 */
#pragma once

#include <event2/event.h>

#include "user/sandbox/sandbox.h"

/* Runs `events` until the command ends. `signals` is from child_catch_signals(). */
int job_attend(struct event_base *events, int line, int signals, struct sandbox_outcome *outcome);

/*
 * A shell in the sandbox takes the terminal, and cannot give it back to a group that has no number
 * there. This does, once no process of the sandbox is left.
 */
void job_reclaim_terminal(void);
