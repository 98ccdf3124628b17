#include "user/cli/lifecycle.h"

#include "common/error.h"
#include "user/container/reaper.h"
#include "user/container/service.h"
#include "user/container/workload.h"
#include "user/fleet/manifest.h"

static int no_sandbox(void)
{
    notice("%s", error_message());
    return STATUS_NO_SANDBOX;
}

static int run_as_entrypoint(struct service *service, const char *user, char *const *argv)
{
    struct child_signals before;
    struct account account;

    /* A signal that comes during start-up waits for the workload. */
    AUTO_CLOSE int signals = child_catch_signals(&before);

    if (signals < 0 || workload_find_account(user, &account) < 0)
        return no_sandbox();

    service->mode = SERVICE_COMPANION;
    if (service_start(service) != STATUS_SUCCESS)
        return STATUS_NO_SANDBOX;

    int kept[] = {signals, service->companion};
    int status = manifest_gate() ?: workload_enter(&account, kept, ARRAY_SIZE(kept)) ?: reaper_run(argv, signals, &before);

    if (status < 0)
        status = no_sandbox();
    service_end(service);
    return status;
}

int lifecycle_start(const struct arguments *arguments, bool proxy_only)
{
    const char *user = option_value(arguments, "user");
    struct service service = {
        .mode = option_given(arguments, "foreground") ? SERVICE_FOREGROUND : SERVICE_DAEMON,
        .options =
            {
                .shape = SHAPE_SELF,
                .sources = {.use_default_file = true},
                .proxy_only = proxy_only,
                .audit = option_given(arguments, "audit"),
                .machine = option_given(arguments, "machine"),
            },
    };
    struct policy_sources *sources = &service.options.sources;

    if (!user != !arguments->operand_count)
        return command_misused(arguments, "--user and a command go together");
    if (user && service.mode == SERVICE_FOREGROUND)
        return command_misused(arguments, "--foreground does not go with a command");

    sources->files = option_list(arguments, "policy", &sources->file_count);
    sources->workspace = option_value(arguments, "workspace");
    sources->may_ask = sources->workspace != NULL;
    paths_for(PATHS_DEFAULT_SANDBOX, &service.options.paths);
    return user ? run_as_entrypoint(&service, user, arguments->operands) : service_start(&service);
}
