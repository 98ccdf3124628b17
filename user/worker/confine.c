#include "user/worker/confine.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <seccomp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "common/cleanup.h"
#include "common/error.h"

/* Every right of Landlock's first version. */
#define LANDLOCK_FILE_RIGHTS ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1)

#define SOCKET_TYPE_MASK 0xf

#define ARGUMENT_IS(index, value) {(index), SCMP_CMP_EQ, (value), 0}
#define ARGUMENT_LACKS(index, bits) {(index), SCMP_CMP_MASKED_EQ, (bits), 0}
#define SOCKET_OF(family, type)                                                        \
    {                                                                                  \
        SCMP_SYS(socket), 3,                                                           \
        {                                                                              \
            ARGUMENT_IS(0, family), {1, SCMP_CMP_MASKED_EQ, SOCKET_TYPE_MASK, (type)}, \
                ARGUMENT_IS(2, 0)                                                      \
        }                                                                              \
    }

DEFINE_CLEANUP(scmp_filter_ctx, seccomp_release)

/* clang-format off */
static const int plain_calls[] = {
    /* Events and time. */
    SCMP_SYS(epoll_wait), SCMP_SYS(epoll_pwait), SCMP_SYS(epoll_ctl), SCMP_SYS(clock_gettime),
    SCMP_SYS(gettimeofday),
    /* Sockets and pipes. */
    SCMP_SYS(accept4), SCMP_SYS(bind), SCMP_SYS(connect), SCMP_SYS(getsockname),
    SCMP_SYS(getsockopt), SCMP_SYS(setsockopt), SCMP_SYS(recvfrom), SCMP_SYS(recvmsg),
    SCMP_SYS(shutdown), SCMP_SYS(pipe2), SCMP_SYS(splice),
    /* Descriptors. */
    SCMP_SYS(read), SCMP_SYS(readv), SCMP_SYS(write), SCMP_SYS(writev), SCMP_SYS(lseek),
    SCMP_SYS(fstat), SCMP_SYS(newfstatat), SCMP_SYS(statx), SCMP_SYS(close), SCMP_SYS(pread64),
    /* The C library. */
    SCMP_SYS(brk), SCMP_SYS(munmap), SCMP_SYS(mremap), SCMP_SYS(madvise), SCMP_SYS(futex),
    SCMP_SYS(getrandom), SCMP_SYS(getpid), SCMP_SYS(restart_syscall), SCMP_SYS(exit_group),
};
/* clang-format on */

static const struct {
    int number;
    unsigned count;
    struct scmp_arg_cmp conditions[3];
} guarded_calls[] = {
    SOCKET_OF(AF_INET, SOCK_STREAM),
    SOCKET_OF(AF_INET, SOCK_DGRAM),
    SOCKET_OF(AF_INET6, SOCK_STREAM),
    SOCKET_OF(AF_INET6, SOCK_DGRAM),
    /* With no vmsplice or sendfile either, a send copies: the bytes cannot change afterwards. */
    {SCMP_SYS(sendto), 1, {ARGUMENT_LACKS(3, MSG_ZEROCOPY)}},
    {SCMP_SYS(sendmsg), 1, {ARGUMENT_LACKS(2, MSG_ZEROCOPY)}},
    {SCMP_SYS(mmap), 1, {ARGUMENT_LACKS(2, PROT_EXEC)}},
    {SCMP_SYS(openat), 1, {ARGUMENT_LACKS(2, O_ACCMODE | O_CREAT | O_TRUNC)}},
    {SCMP_SYS(ioctl), 1, {ARGUMENT_IS(1, FIONREAD)}},
    /* F_SETOWN would let the worker signal other processes. */
    {SCMP_SYS(fcntl), 1, {{1, SCMP_CMP_LE, F_SETFL, 0}}},
    {SCMP_SYS(fcntl), 1, {ARGUMENT_IS(1, F_SETPIPE_SZ)}},
    {SCMP_SYS(fcntl), 1, {ARGUMENT_IS(1, F_GET_SEALS)}},
};

int confine_process(void)
{
    /* The worker's life follows the channel, not the terminal that it may share with a command. */
    static const int ignored[] = {SIGPIPE, SIGHUP, SIGINT, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};

    for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
        signal(ignored[i], SIG_IGN);
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot confine the worker");
    return 0;
}

/* A path that cannot be opened stays unreadable. */
static void allow_reading(int ruleset, const char *path)
{
    AUTO_CLOSE int fd = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE, fd};

    if (fd >= 0)
        syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}

/* No guarantee rests on this, so a kernel without Landlock is no failure. */
static int confine_files(void)
{
    struct landlock_ruleset_attr handled = {.handled_access_fs = LANDLOCK_FILE_RIGHTS};
    AUTO_CLOSE int ruleset = syscall(SYS_landlock_create_ruleset, &handled, sizeof(handled), 0);

    if (ruleset < 0)
        return 0;
    /* The hosts file may be replaced by a rename, or be a link that leaves /etc. */
    allow_reading(ruleset, "/etc");
    allow_reading(ruleset, "/etc/hosts");
    if (syscall(SYS_landlock_restrict_self, ruleset, 0) < 0)
        return fail_errno("cannot confine the worker with Landlock");
    return 0;
}

int confine_system_calls(void)
{
    AUTO(seccomp_release) scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = filter ? confine_files() : fail_memory();

    if (r < 0)
        return r;
    for (size_t i = 0; i < ARRAY_SIZE(plain_calls) && r == 0; i++)
        r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, plain_calls[i], 0);
    for (size_t i = 0; i < ARRAY_SIZE(guarded_calls) && r == 0; i++)
        r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW, guarded_calls[i].number,
                                   guarded_calls[i].count, guarded_calls[i].conditions);
    if (r < 0 || (r = seccomp_load(filter)) < 0)
        return fail(-r, "cannot confine the worker with seccomp: %s", strerror(-r));
    return 0;
}
