/* A tunnel's way from an accepted socket to plain relaying, or to a refusal. */
#pragma once

#include "user/proxy/tunnel.h"

/* What is to become of a tunnel. */
enum progress {
    PROGRESS_WAIT,
    PROGRESS_NEXT, /* the opening's next step; opening_advance() never returns it */
    PROGRESS_RELAY,
    PROGRESS_CLOSE,
    PROGRESS_RESET,
};

struct opening *opening_new(struct tunnel *tunnel);
void opening_free(struct opening *opening);

enum progress opening_advance(struct opening *opening);

/* Frees the tunnel that has waited longest for its client. False if none waits. */
bool opening_shed_oldest(struct tunnels *tunnels);

/* Refuses a new tunnel for lack of room, and frees it at once. */
void opening_turn_away(struct opening *opening);
