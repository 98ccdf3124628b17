/* The unprivileged process that parses what the workload and the network send. */
#pragma once

/* Confines this process for good, and serves until the supervisor closes `channel`. */
int worker_run(int channel);
