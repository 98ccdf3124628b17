/* The proxy variables for a workload. */

#include <string.h>

#include "common/error.h"
#include "loader/state.h"

#define TEXT_OF(number) #number
#define PROXY_URL(port) "http://127.0.0.1:" TEXT_OF(port)

/* Names that do not fit go through the proxy, which is only slower. */
#define NO_PROXY_SIZE 8192

static int append_name(void *context, const struct policy_entry *entry)
{
    char *list = context;
    size_t length = strlen(list);
    char item[NAME_SIZE + 4];

    if (entry->denied || entry->scope == POLICY_SCOPE_RANGE || !*entry->name)
        return 0;
    text_format(item, sizeof(item), ",%s%s,", entry->scope == POLICY_SCOPE_BELOW ? "." : "",
                entry->name);
    if (strstr(list, item))
        return 0;
    if (length + strlen(item) >= NO_PROXY_SIZE)
        return -E2BIG;
    stpcpy(list + length, item + 1);
    return 0;
}

void environment_release(struct supervisor *supervisor)
{
    for (char **each = supervisor->environment; each && *each; each++)
        free(*each);
    free(TAKE(supervisor->environment));
}

int environment_update(struct supervisor *supervisor)
{
    char bypass[NO_PROXY_SIZE] = "localhost,127.0.0.1,::1,";
    const char *url = PROXY_URL(WEIR_PROXY_PORT);
    const char *variables[][2] = {
        {"HTTPS_PROXY", url},        {"https_proxy", url}, {"HTTP_PROXY", url},
        {"http_proxy", url},         {"NO_PROXY", bypass}, {"no_proxy", bypass},
        {"NODE_USE_ENV_PROXY", "1"},
    };

    /* Allowed names then run at the kernel's speed, and the rest meets the proxy's 403. */
    if (lock_route(supervisor) == ROUTE_DIRECT)
        policy_for_each_entry(supervisor->book.policy, append_name, bypass);
    *strrchr(bypass, ',') = '\0';

    environment_release(supervisor);
    if (!(supervisor->environment = calloc(ARRAY_SIZE(variables) + 1, sizeof(char *))))
        return fail_memory();
    for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
        char *entry;

        if (asprintf(&entry, "%s=%s", variables[i][0], variables[i][1]) < 0)
            return fail_memory();
        supervisor->environment[i] = entry;
    }
    return 0;
}

const char *const *supervisor_environment(const struct supervisor *supervisor)
{
    return (const char *const *)supervisor->environment;
}
