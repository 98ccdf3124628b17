/* What the libFuzzer targets share. Each NAME_fuzz.c is a program, and starts from seeds/NAME. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/cleanup.h"
#include "common/macros.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that holds for every input. */
#define REQUIRE(condition) fuzz_require(condition, __FILE__, __LINE__, #condition)

void fuzz_fail(const char *file, int line, const char *what) __attribute__((noreturn));

static inline void fuzz_require(_Bool holds, const char *file, int line, const char *what)
{
    if (!holds)
        fuzz_fail(file, line, what);
}

/* The length of the piece that begins at `at`. It depends on the input alone, so a run repeats. */
size_t fuzz_piece(const uint8_t *data, size_t size, size_t at);

/* A copy that ends with a zero, for the caller to free. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A folder that is removed at exit. */
const char *fuzz_folder(void);

/* The path of a file that holds the input until the next call. */
const char *fuzz_file(const uint8_t *data, size_t size);

/* Fails if a terminal could take any part of `text` for a command. */
void fuzz_require_printable(const char *text);
