#include "user/cli/lifecycle.h"

static int start(const struct arguments *arguments)
{
    return lifecycle_start(arguments, option_given(arguments, "proxy-only"));
}

const struct command command_start = {
    .name = "start",
    .group = GROUP_SANDBOX,
    .summary = "Lock this network namespace and cgroup, and return once ready",
    .description =
        "The policy is /etc/egress/allowlist.txt, or else /etc/squid/allowlist.txt. Run\n"
        "again, it takes over from the earlier start with no open moment.\n"
        "\n"
        "With a command it is a container's entrypoint: once ready it runs CMD as USER,\n"
        "reaps orphans, passes on signals, and exits with CMD's status, or with 125 if\n"
        "the sandbox could not be made.",
    .operands = "[--user USER -- CMD...]",
    .runs_command = true,
    .example = "weir start --policy base-allowlist.txt\nweir start --user dev -- sleep infinity",
    .options =
        (const struct command_option[]){
            OPTION_POLICY,
            {"workspace", "DIR", "also use its .sandbox-allowlist.txt, once approved", 0},
            {"proxy-only", NULL, "no direct connections and no DNS for the workload", 0},
            {"audit", NULL, "let unlisted public names through, and log them", 0},
            OPTION_USER,
            OPTION_FOREGROUND,
            OPTION_MACHINE,
            {0},
        },
    .run = start,
};
