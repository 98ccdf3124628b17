#include "user/cli/lifecycle.h"

#include <fcntl.h>
#include <signal.h>

#include "common/error.h"
#include "loader/control.h"
#include "user/log/writer.h"

DEFINE_CLEANUP(struct event_base *, event_base_free)
DEFINE_CLEANUP(struct event *, event_free)

static void on_signal(UNUSED int signal_number, UNUSED short what, void *events)
{
    event_base_loopbreak(events);
}

static struct event *stop_on(struct event_base *events, int signal_number)
{
    struct event *event = evsignal_new(events, signal_number, on_signal, events);

    if (event)
        event_add(event, NULL);
    return event;
}

struct log {
    const char *path;
    struct event_base *events;
    struct log_writer *writer;
};

static int open_log(void *context, struct record_sink *sink)
{
    struct log *log = context;
    int r = log_writer_open(log->path, log->events, &log->writer);

    if (r == 0)
        *sink = log_writer_sink(log->writer);
    return r;
}

static void close_log(struct log *log)
{
    if (log->writer)
        log_writer_free(log->writer);
}

static void announce(const struct supervisor *supervisor)
{
    char summary[256];

    supervisor_summarize(supervisor, summary, sizeof(summary));
    printf("weir: ready: %s\n", summary);
    fflush(stdout);
}

/* Lets go of the caller's terminal and pipes, and tells it how start-up went. */
static void detach(int caller, int status)
{
    AUTO_CLOSE int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);

    setsid();
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    send(caller, &(char){(char)status}, 1, MSG_NOSIGNAL);
    close(caller);
}

/* `caller` is a socket to the process that waits for start-up, or -1 in the foreground. */
static int supervise(struct supervisor_options *options, int caller)
{
    AUTO(event_base_free) struct event_base *events = event_base_new();
    __attribute__((cleanup(close_log))) struct log log = {options->paths.log, events, NULL};
    AUTO(supervisor_free) struct supervisor *supervisor = NULL;

    if (!events)
        return command_failed(fail_errno("cannot make an event loop"));
    signal(SIGPIPE, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    options->open_sink = open_log;
    options->sink_context = &log;

    int r = supervisor_start(options, events, &supervisor);
    int status = r < 0 ? command_failed(r) : STATUS_SUCCESS;

    if (r == 0)
        announce(supervisor);
    if (!supervisor || (r < 0 && caller < 0))
        return status;

    AUTO(event_free) struct event *terminate = stop_on(events, SIGTERM);
    AUTO(event_free) struct event *interrupt = stop_on(events, SIGINT);

    if (caller >= 0)
        detach(caller, status);
    event_base_dispatch(events);
    return status;
}

static int supervise_in_background(struct supervisor_options *options)
{
    int ends[2];
    char status;

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return command_failed(fail_errno("cannot make a socket pair"));

    pid_t pid = fork();

    if (pid < 0)
        return command_failed(fail_errno("cannot start the supervisor"));
    if (pid == 0) {
        close(ends[0]);

        status = (char)supervise(options, ends[1]);
        send(ends[1], &status, 1, MSG_NOSIGNAL);
        exit(status);
    }

    close(ends[1]);
    if (TEMP_FAILURE_RETRY(read(ends[0], &status, 1)) == 1)
        return status;
    return command_failed(fail(ECHILD, "the supervisor died during start-up"));
}

int lifecycle_start(const struct arguments *arguments, bool proxy_only)
{
    struct supervisor_options options = {
        .shape = SHAPE_SELF,
        .sources = {.use_default_file = true, .workspace = option_value(arguments, "workspace")},
        .proxy_only = proxy_only,
        .audit = option_given(arguments, "audit"),
        .machine = option_given(arguments, "machine"),
    };

    options.sources.files = option_list(arguments, "policy", &options.sources.file_count);
    options.sources.may_ask = options.sources.workspace != NULL;
    paths_for(PATHS_DEFAULT_SANDBOX, &options.paths);
    return option_given(arguments, "foreground") ? supervise(&options, -1)
                                                 : supervise_in_background(&options);
}
