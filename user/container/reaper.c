#include "user/container/reaper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common/error.h"

/* The terminal sends these to the whole process group, so the workload has had its own. */
static bool is_from_terminal(const struct signalfd_siginfo *signal)
{
    return signal->ssi_code == SI_KERNEL &&
           (signal->ssi_signo == SIGINT || signal->ssi_signo == SIGQUIT ||
            signal->ssi_signo == SIGWINCH);
}

/* Under a shell, Ctrl-Z then stops both processes. The kernel keeps these from PID 1. */
static void allow_job_control(void)
{
    sigset_t stops;

    sigemptyset(&stops);
    sigaddset(&stops, SIGTSTP);
    sigaddset(&stops, SIGTTIN);
    sigaddset(&stops, SIGTTOU);
    sigprocmask(SIG_UNBLOCK, &stops, NULL);
}

int reaper_run(char *const *argv, int signals, const struct child_signals *before)
{
    /* Orphans come to PID 1 anyway. This covers being the child of another init. */
    prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);

    pid_t workload = fork();
    int wait_status;

    if (workload < 0)
        return fail_errno("cannot start %s", argv[0]);
    if (workload == 0) {
        child_restore_signals(before);
        child_execute(argv, environ);
    }

    allow_job_control();
    while (!child_reap(workload, 0, &wait_status)) {
        struct signalfd_siginfo signal;

        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, -1);
        if (read(signals, &signal, sizeof(signal)) == sizeof(signal) &&
            signal.ssi_signo != SIGCHLD && !is_from_terminal(&signal))
            kill(workload, (int)signal.ssi_signo);
    }
    return child_exit_status(wait_status);
}
