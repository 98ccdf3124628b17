/* Policies and addresses from text, for the resolver's tests. */
#pragma once

#include "policy/layers.h"
#include "tests/unit/unit.h"

static inline struct policy *policy_of(const char *text)
{
    struct policy_sources sources = {.text = text, .text_name = "rules", .without_floor = true};
    struct policy *policy = NULL;

    assert_ok(policy_load(&sources, NULL, &policy));
    return policy;
}

static inline struct address address_of(const char *text)
{
    struct address address;

    assert_true(address_parse(text, &address));
    return address;
}

#define assert_address(value, expected)                                                       \
    do {                                                                                      \
        struct address actual = (value);                                                      \
        assert_string_equal(address_format(&actual, (char[ADDRESS_TEXT_SIZE]){0}), expected); \
    } while (0)
