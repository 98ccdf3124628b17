/* The worker gives up what it does not need, in two stages. */
#pragma once

/* Before anything is read: no tracing, no core dump, no new privileges, no terminal signals. */
int confine_process(void);

/*
 * Before the first client is served: files only for reading and only under /etc, and a short list
 * of system calls. Any other call fails with ENOSYS.
 */
int confine_system_calls(void);
