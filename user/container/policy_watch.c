/*
 * The files are polled. Kubernetes swaps a link to a folder in the middle of the path, editors
 * rename, and shared volumes send no inotify events at all; stat() sees through all three.
 */

#include "user/container/policy_watch.h"

#include <sys/stat.h>

#include "common/error.h"

#define POLL_MICROSECONDS 250000
#define FNV_PRIME UINT64_C(0x100000001b3)

struct policy_watch {
    const struct policy_sources *sources;
    struct supervisor *supervisor;
    struct event *timer;
    uint64_t loaded; /* the stamp of the files that were last read */
    uint64_t seen;   /* and at the last poll */
};

static uint64_t stamp_file(uint64_t stamp, const char *path)
{
    struct stat status;

    if (!path || stat(path, &status) < 0)
        status = (struct stat){0};

    const uint64_t fields[] = {status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                               status.st_ctim.tv_nsec};

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        stamp = (stamp ^ fields[i]) * FNV_PRIME;
    return stamp;
}

/* The workspace's file is left out: the workload can write it, and a change needs approval. */
static uint64_t stamp_files(const struct policy_sources *sources)
{
    uint64_t stamp = stamp_file(1, POLICY_FLOOR_PATH);

    for (size_t i = 0; i < sources->file_count; i++)
        stamp = stamp_file(stamp, sources->files[i]);
    return sources->file_count ? stamp : stamp_file(stamp, policy_save_path(sources));
}

static void on_poll(UNUSED int fd, UNUSED short what, void *context)
{
    struct policy_watch *watch = context;
    uint64_t stamp = stamp_files(watch->sources);
    char summary[256];

    /* A file that is still being written may lack its denials, so it has to rest for one poll. */
    if (TAKE_LEAVING(watch->seen, stamp) != stamp || TAKE_LEAVING(watch->loaded, stamp) == stamp)
        return;
    if (supervisor_reload(watch->supervisor, NULL) < 0) {
        notice("not reloaded: %s", error_message());
        return;
    }
    supervisor_summarize(watch->supervisor, summary, sizeof(summary));
    notice("reloaded: %s", summary);
}

struct policy_watch *policy_watch_new(const struct policy_sources *sources,
                                      struct event_base *events)
{
    AUTO_FREE struct policy_watch *watch = calloc(1, sizeof(*watch));

    if (!watch || !(watch->timer = event_new(events, -1, EV_PERSIST, on_poll, watch)))
        return NULL;
    watch->sources = sources;
    watch->loaded = watch->seen = stamp_files(sources);
    return TAKE(watch);
}

void policy_watch_start(struct policy_watch *watch, struct supervisor *supervisor)
{
    watch->supervisor = supervisor;
    event_add(watch->timer, &(struct timeval){.tv_usec = POLL_MICROSECONDS});
}

void policy_watch_free(struct policy_watch *watch)
{
    event_free(watch->timer);
    free(watch);
}
