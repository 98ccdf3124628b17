/* jansson, with scoped clean-up and strings that are always valid. */
#pragma once

#include <jansson.h>

#include "common/cleanup.h"
#include "common/text.h"

DEFINE_CLEANUP(json_t *, json_decref)

/* A JSON string from text that may not be UTF-8, such as a path. */
static inline json_t *json_text(const char *text)
{
    json_t *string = json_string(text);

    return string ? string : json_string(ESCAPED(text));
}

/* A member's string value, or `fallback` where there is none. */
static inline const char *json_member_text(const json_t *object, const char *key,
                                           const char *fallback)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : fallback;
}
