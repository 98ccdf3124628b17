/* What `weir start` and `egress-firewall` share: running a supervisor, in front or behind. */
#pragma once

#include "loader/supervisor.h"
#include "user/cli/command.h"

#define OPTION_POLICY {"policy", "FILE", "an allowlist in place of the default; may be repeated", 0}
#define OPTION_FOREGROUND {"foreground", NULL, "stay in front until told to stop", 0}
#define OPTION_MACHINE {"machine", NULL, "lock a whole machine, such as a VM", 0}
#define OPTION_USER {"user", "USER", "who runs CMD: a name or a number, with an optional :GROUP", 0}

/* Starts the default sandbox as the options say, and returns the exit status. */
int lifecycle_start(const struct arguments *arguments, bool proxy_only);
