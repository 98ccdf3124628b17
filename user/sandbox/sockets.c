#include "user/sandbox/sockets.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "common/text.h"

/* A line is seven columns with no slash in them, and then the name that was given to bind(). */
static int read_table(const char *process, struct text_list *names)
{
    char line[PATH_MAX];
    int r = 0;

    text_format(line, sizeof(line), "/proc/%s/net/unix", process);

    AUTO(fclose) FILE *table = fopen(line, "re");

    while (r == 0 && table && fgets(line, sizeof(line), table)) {
        const char *name = strstr(line, " /");

        line[strcspn(line, "\n")] = '\0';
        if (name)
            r = text_list_add_once(names, name + 1);
    }
    return r;
}

/* Each network namespace has a table of its own, and any of them may hold sockets in our files. */
static int read_tables(struct text_list *names)
{
    AUTO_TEXT_LIST struct text_list seen = {0};
    AUTO(closedir) DIR *processes = opendir("/proc");
    int r = processes ? 0 : fail_errno("cannot list /proc");

    for (const struct dirent *entry; r == 0 && (entry = readdir(processes));) {
        char link[PATH_MAX];
        char namespace[64] = "";

        if (!isdigit((unsigned char)entry->d_name[0]))
            continue;
        text_format(link, sizeof(link), "/proc/%s/ns/net", entry->d_name);
        if (readlink(link, namespace, sizeof(namespace) - 1) < 0 || text_list_has(&seen, namespace))
            continue;
        if ((r = text_list_add(&seen, "%s", namespace)) == 0)
            r = read_table(entry->d_name, names);
    }
    return r;
}

int sockets_find_bound(struct text_list *paths)
{
    AUTO_TEXT_LIST struct text_list names = {0};
    int r = read_tables(&names);

    for (size_t i = 0; r == 0 && i < names.count; i++) {
        char path[PATH_MAX];
        struct stat status;

        if (stat(names.items[i], &status) == 0 && S_ISSOCK(status.st_mode) &&
            realpath(names.items[i], path))
            r = text_list_add_once(paths, path);
    }
    return r;
}
