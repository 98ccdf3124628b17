#include "user/cli/remote.h"

static int stop(const struct arguments *arguments)
{
    AUTO(json_decref) json_t *reply = NULL;
    int status = remote_call(arguments, json_pack("{s:s}", "command", "stop"), &reply);

    if (status != STATUS_SUCCESS)
        return status;
    if (!json_is_true(json_object_get(reply, "keeps_lock")))
        puts("Stopped the sandbox and its command");
    else if (json_is_true(json_object_get(reply, "can_restart")))
        puts("Stopped; the lock stays in force");
    else
        puts("Stopped; the lock stays in force until the container is restarted");
    return status;
}

const struct command command_stop = {
    .name = "stop",
    .group = GROUP_SANDBOX,
    .summary = "End weir's processes, and leave the lock in force",
    .description =
        "The proxy and the resolver end, so only names that were resolved before can still\n"
        "be reached. `weir unlock` removes the lock.",
    .example = "weir stop",
    .options = (const struct command_option[]){OPTION_SANDBOX, {0}},
    .run = stop,
};
