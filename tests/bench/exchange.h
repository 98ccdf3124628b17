/*
 * What load.c and serve.c say to each other.
 *
 *     client                            server
 *     a real ClientHello, one record -->
 *                                    <-- SERVER_HELLO
 *     struct request, `upload` bytes -->                     any number of times
 *                                    <-- `download` bytes
 *
 * Nothing is encrypted, so no cipher's cost hides that of what lies between them.
 */
#pragma once

#include <stdint.h>

#define CHUNK_SIZE (256 << 10) /* of one read or write */

struct request {
    uint32_t upload;
    uint32_t download; /* at least 1 */
};

/* A record with a ServerHello of TLS 1.2 that has no session and no extensions. */
static const char SERVER_HELLO[47] = "\x16\x03\x03\x00\x2a"
                                     "\x02\x00\x00\x26\x03\x03"
                                     "thirty-two bytes of random here."
                                     "\x00\xc0\x2f\x00";
