#include "user/relay/read_only.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/text.h"

/* Reads that are sent as POST. A repository or registry may lie under any path. */
static const struct query {
    const char *path_end;
    const char *media_type;
} queries[] = {
    {"/git-upload-pack", "application/x-git-upload-pack-request"},
    /* It only asks for addresses. An upload is a PUT to one of them. */
    {"/info/lfs/objects/batch", "application/vnd.git-lfs+json"},
    {"/-/npm/v1/security/advisories/bulk", "application/json"},
    {"/-/npm/v1/security/audits", "application/json"},
    {"/-/npm/v1/security/audits/quick", "application/json"},
    /* Composer's audit. */
    {"/api/security-advisories/", "application/x-www-form-urlencoded"},
};

/* Takes the next character of a URL, decoded and in lower case. */
static int next_character(const char **url)
{
    const unsigned char *at = (const unsigned char *)*url;

    if (at[0] != '%' || !isxdigit(at[1]) || !isxdigit(at[2]))
        return tolower((unsigned char)*(*url)++);
    *url += 3;
    return tolower((int)strtol((char[]){at[1], at[2], '\0'}, NULL, 16));
}

/* PHP reads a dot in a parameter's name as an underscore. */
static bool has_parameter(const char *path, const char *start)
{
    for (const char *at = strchr(path, '?'); at; at = strpbrk(at + 1, "&;")) {
        const char *url = at + 1, *wanted = start;

        for (int found; *wanted && *url; wanted++) {
            found = next_character(&url);
            if ((found == '.' ? '_' : found) != *wanted)
                break;
        }
        if (!*wanted)
            return true;
    }
    return false;
}

/* Many frameworks take the real method, or the real path, from one of these. */
static bool is_override(const char *name)
{
    static const char *const overrides[] = {
        "x-http-method-override", "x-http-method",  "x-method-override",
        "x-original-method",      "x-original-url", "x-rewrite-url",
    };
    char plain[32];

    /* Through CGI, an underscore and a hyphen are the same. */
    text_copy(plain, sizeof(plain), name);
    for (char *at = plain; (at = strchr(at, '_'));)
        *at = '-';
    for (size_t i = 0; i < ARRAY_SIZE(overrides); i++) {
        if (strcasecmp(plain, overrides[i]) == 0)
            return true;
    }
    return false;
}

/* Whether every server will see the same end of this path as weir does. */
static bool is_plain_path(const char *path)
{
    for (const char *at = path; (at = strchr(at, '%')); at++) {
        if (!text_starts_with(at, "%20"))
            return false;
    }
    return !strpbrk(path, "?;\\") && !strstr(path, "/../");
}

static bool is_query(const struct message *request, const char *path)
{
    const char *type = message_field(request, "Content-Type");

    if (message_count_fields(request, "Content-Type") != 1 || !is_plain_path(path) ||
        request->length > READ_ONLY_QUERY_MAX)
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(queries); i++) {
        size_t length = strlen(queries[i].media_type);

        if (text_ends_with(path, queries[i].path_end) && strcspn(type, "; ") == length &&
            strncasecmp(type, queries[i].media_type, length) == 0)
            return true;
    }
    return false;
}

bool read_only_permits(const struct message *request, const char *path)
{
    MESSAGE_FOR_EACH_FIELD(field, request) {
        if (is_override(field.name))
            return false;
    }
    /* A push begins with a GET, and git shows the text of a refusal only for that one. */
    if (has_parameter(path, "_method=") || has_parameter(path, "service=git-receive-pack"))
        return false;

    switch (request->parser.method) {
    case HTTP_GET:
    case HTTP_HEAD:
        return request->part == MESSAGE_END;
    case HTTP_POST:
        return is_query(request, path);
    default:
        return false;
    }
}
