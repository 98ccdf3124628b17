#include "user/cli/lifecycle.h"

static int start_strictly(const struct arguments *arguments)
{
    return lifecycle_start(arguments, true);
}

const struct command command_egress_firewall = {
    .name = "egress-firewall",
    .group = GROUP_INTERNAL,
    .summary = "The same as `weir start --proxy-only`",
    .description = "This is what the binary does when it is run under the name egress-firewall.",
    .operands = "[--user USER -- CMD...]",
    .runs_command = true,
    .example = "/usr/local/sbin/egress-firewall",
    .options =
        (const struct command_option[]){
            OPTION_POLICY, OPTION_USER, OPTION_FOREGROUND, OPTION_MACHINE, {0}},
    .run = start_strictly,
};
