/* The messages between `weir run` on the host and the sandbox's init, on a SOCK_SEQPACKET pair. */
#pragma once

#include <limits.h>
#include <stddef.h>

enum line_type {
    /* To init. */
    LINE_VARIABLE, /* text: NAME=VALUE for the command */
    LINE_START,    /* the network is locked: run the command */
    LINE_SIGNAL,   /* number: a signal that weir received */
    /* To the host. */
    LINE_NETWORK,         /* with the namespace, or in a rootless sandbox its listeners */
    LINE_FAILED,          /* number: errno; text: the message */
    LINE_STATUS,          /* number: the command's wait status; it stopped, went on or ended */
    LINE_REFUSED_PROGRAM, /* text: the value for --command */
    LINE_REFUSED_FILE,    /* text: the path */
};

struct line_message {
    enum line_type type;
    int number;
    char text[3 * PATH_MAX]; /* a placeholder may be longer than a path */
};

/* `text` may be NULL. */
int line_send(int line, enum line_type type, int number, const char *text);

int line_send_descriptors(int line, enum line_type type, const int *fds, size_t count);

/*
 * Waits for a message, and gives -EPIPE at the end. `*count` is the room in `fds`, and becomes the
 * number received. Both may be NULL.
 */
int line_receive(int line, struct line_message *message, int *fds, size_t *count);
