/* A server's stream. How it is cut makes no difference, and each verdict takes enough bytes. */

#include "bpf/hello.h"
#include "tests/fuzz/fuzz.h"

/* The headers of the record and the message, and the version. */
#define RANDOM_OFFSET (TLS_RECORD_HEADER_SIZE + 4 + 2)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct hello_server whole, cut;

    memset(&whole, 0, sizeof(whole));
    memset(&cut, 0, sizeof(cut));
    hello_server_read(&whole, data, size);
    for (size_t at = 0, piece; at < size; at += piece) {
        piece = fuzz_piece(data, size, at);
        hello_server_read(&cut, data + at, piece);
    }
    REQUIRE(memcmp((const char *)&whole, (const char *)&cut, sizeof(whole)) == 0);
    REQUIRE(!(whole.accepted && whole.stream.error));
    REQUIRE(!whole.accepted || size > RANDOM_OFFSET);
    REQUIRE(whole.stream.messages <= size / (RANDOM_OFFSET + TLS_RANDOM_SIZE));
    return 0;
}
