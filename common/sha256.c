#include "common/sha256.h"

/* OpenSSL 3's own interface first loads providers and a configuration, which takes milliseconds. */
#define OPENSSL_API_COMPAT 10101
#include <openssl/sha.h>

#include "common/text.h"

char *sha256_hex(const void *bytes, size_t size, char hex[SHA256_HEX_SIZE])
{
    unsigned char digest[SHA256_DIGEST_LENGTH];
    SHA256_CTX context;

    SHA256_Init(&context);
    SHA256_Update(&context, bytes, size);
    SHA256_Final(digest, &context);
    text_hex(hex, digest, sizeof(digest));
    return hex;
}
