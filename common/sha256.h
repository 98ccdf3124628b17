/* SHA-256 of bytes in memory. */
#pragma once

#include <stddef.h>

#define SHA256_HEX_SIZE 65

/* Writes the digest in lower-case hexadecimal. Returns `hex`. */
char *sha256_hex(const void *bytes, size_t size, char hex[SHA256_HEX_SIZE]);
