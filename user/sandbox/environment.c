#include "user/sandbox/environment.h"

#include <string.h>

#include "common/error.h"

static const char *const harmless[] = {
    "PATH",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "COLUMNS",
    "LINES",
    "LANG",
    "LANGUAGE",
    "TZ",
    /* Not LC_*: SSH passes those on, so people hide other things in them. */
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
};

const char *environment_value(const struct text_list *environment, const char *name)
{
    size_t length = strcspn(name, "=");

    for (size_t i = 0; i < environment->count; i++) {
        const char *item = environment->items[i];

        if (strncmp(item, name, length) == 0 && item[length] == '=')
            return item + length + 1;
    }
    return NULL;
}

static int offer(struct text_list *environment, const char *name, const char *value)
{
    if (!value || environment_value(environment, name))
        return 0;
    return text_list_add(environment, "%.*s=%s", (int)strcspn(name, "="), name, value);
}

int environment_offer(struct text_list *environment, const char *assignment)
{
    const char *equals = strchr(assignment, '=');

    return offer(environment, assignment, equals ? equals + 1 : getenv(assignment));
}

int environment_build(struct words variables, const struct account *account,
                      const struct view *view, struct text_list *environment)
{
    int r = 0;

    /* Backwards, so that the last option for a name wins. */
    for (size_t i = variables.count; r == 0 && i-- > 0;) {
        const char *variable = variables.items[i];

        if (strcspn(variable, "=") == 0)
            return fail(EINVAL, "--env needs NAME or NAME=VALUE");
        if (!strchr(variable, '=') && !getenv(variable))
            notice("--env %s: it is not set here%s", variable,
                   getenv("SUDO_UID") ? "; sudo keeps it only with --preserve-env" : "");
        r = environment_offer(environment, variable);
    }
    for (size_t i = 0; r == 0 && i < ARRAY_SIZE(harmless); i++)
        r = environment_offer(environment, harmless[i]);

    if (r < 0 || (r = offer(environment, "PATH", ENVIRONMENT_DEFAULT_PATH)) < 0 ||
        (r = offer(environment, "HOME", view->home)) < 0 ||
        (r = offer(environment, "PWD", view->working_folder)) < 0 ||
        (r = offer(environment, "USER", account->name)) < 0)
        return r;
    return offer(environment, "LOGNAME", account->name);
}
