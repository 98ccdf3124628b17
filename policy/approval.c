#include "policy/approval.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>

#include "common/cleanup.h"
#include "common/error.h"
#include "common/file.h"
#include "common/sha256.h"
#include "common/text.h"

#define RECORD_FORMAT "weir-approval 1\nsha256 %s\nworkspace %s\n"
#define RECORD_SIZE (sizeof(RECORD_FORMAT) + SHA256_HEX_SIZE + PATH_MAX)

static int own_store(char store[PATH_MAX])
{
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");
    bool found = false;

    if (geteuid() == 0)
        found = text_copy(store, PATH_MAX, APPROVAL_SYSTEM_STORE);
    else if (state && state[0] == '/')
        found = text_format(store, PATH_MAX, "%s/" APPROVAL_USER_STORE, state);
    else if (home && home[0] == '/')
        found = text_format(store, PATH_MAX, "%s/.local/state/" APPROVAL_USER_STORE, home);
    return found ? 0 : fail(EPERM, "there is no place to keep approvals; set HOME");
}

static int record_path(const char *store, const char *folder, char path[PATH_MAX])
{
    char name[SHA256_HEX_SIZE];

    sha256_hex(folder, strlen(folder), name);
    if (!text_format(path, PATH_MAX, "%s/%s", store, name))
        return fail(ENAMETOOLONG, "%s: the path is too long", store);
    return 0;
}

static int check_writers(const char *path, uid_t owner)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return fail_errno("%s", path);
    if (status.st_uid != owner || status.st_mode & (S_IWGRP | S_IWOTH))
        return fail(EPERM,
                    "%s: others can write it, so it cannot keep approvals; fix its owner and mode",
                    path);
    return 0;
}

static bool is_inside(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);

    return strncmp(path, folder, length) == 0 && (path[length] == '/' || !path[length]);
}

static int check_store(const char *store, uid_t owner, const char *folder)
{
    char resolved[PATH_MAX];

    if (!realpath(store, resolved))
        return fail_errno("%s", store);
    if (is_inside(store, folder) || is_inside(resolved, folder))
        return fail(EPERM,
                    "%s: inside the workspace, so it cannot keep its approval; work in a "
                    "project's own folder",
                    store);
    return check_writers(resolved, owner);
}

static bool store_holds(const char *store, uid_t owner, const char *folder, const char *digest)
{
    AUTO_FREE char *record = NULL;
    char expected[RECORD_SIZE];
    char path[PATH_MAX];

    text_format(expected, sizeof(expected), RECORD_FORMAT, digest, folder);
    return check_store(store, owner, folder) == 0 && record_path(store, folder, path) == 0 &&
           check_writers(path, owner) == 0 && file_read(path, RECORD_SIZE, &record, NULL) == 0 &&
           strcmp(record, expected) == 0;
}

bool approval_exists(const char *folder, const char *digest)
{
    char store[PATH_MAX];

    return store_holds(APPROVAL_SYSTEM_STORE, 0, folder, digest) ||
           (own_store(store) == 0 && store_holds(store, geteuid(), folder, digest));
}

/* Any user may look up the system's record of a folder that they can name, as `explain` does. */
static int prepare_store(const char *folder, char store[PATH_MAX])
{
    bool system = geteuid() == 0;

    return own_store(store)
        ?: (system ? file_make_directories(APPROVAL_SYSTEM_PARENT, 0755) : 0)
        ?: file_make_directories(store, system ? 0711 : 0700)
        ?: check_store(store, geteuid(), folder);
}

int approval_check_store(const char *folder)
{
    char store[PATH_MAX];

    return prepare_store(folder, store);
}

int approval_record(const char *folder, const char *digest)
{
    char record[RECORD_SIZE];
    char store[PATH_MAX];
    char path[PATH_MAX];

    text_format(record, sizeof(record), RECORD_FORMAT, digest, folder);
    return prepare_store(folder, store)
        ?: record_path(store, folder, path)
        ?: file_replace(path, record, strlen(record), 0644, FILE_DURABLE);
}

int approval_revoke(const char *folder)
{
    char store[PATH_MAX];
    char path[PATH_MAX];
    int r = own_store(store)
        ?: record_path(store, folder, path)
        ?: file_remove(path)
        ?: record_path(APPROVAL_SYSTEM_STORE, folder, path);

    if (r == 0 && access(path, F_OK) == 0)
        return fail(EPERM, "%s: root approved its list; run `sudo weir policy revoke`", folder);
    return r;
}
