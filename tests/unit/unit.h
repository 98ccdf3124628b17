/* cmocka, with the headers that it needs before it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* weir has a fail() of its own; tests use fail_msg(). */
#undef fail
#undef fail_msg
#define fail_msg(format, ...)                    \
    do {                                         \
        print_error(format "\n", ##__VA_ARGS__); \
        _fail(__FILE__, __LINE__);               \
    } while (0)

#include "common/error.h"

#define TEST(name) static void name(UNUSED void **state)

/* Fails with weir's own message if `call` returns an error. */
#define assert_ok(call)                                 \
    do {                                                \
        if ((call) < 0)                                 \
            fail_msg("%s: %s", #call, error_message()); \
    } while (0)
