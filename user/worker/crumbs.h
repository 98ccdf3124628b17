/*
 * libevent makes a tiny record for each descriptor number that it sees, and keeps it for ever. In
 * the heap those would lie between the tunnels of a burst and pin every page after the tunnels are
 * gone, so they get a block of their own.
 */
#pragma once

/* Call it before any other function of libevent. */
void crumbs_install(void);
