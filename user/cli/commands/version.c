#include <stdio.h>

#include "user/cli/command.h"

static int print_version(UNUSED const struct arguments *arguments)
{
    printf("weir %s\n", WEIR_VERSION);
    return STATUS_SUCCESS;
}

const struct command command_version = {
    .name = "version",
    .group = GROUP_OBSERVE,
    .summary = "Print weir's version",
    .example = "weir version",
    .run = print_version,
};
