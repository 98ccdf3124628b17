#include "user/cli/sandbox_options.h"

#include <string.h>

#include "bpf/types.h"
#include "common/error.h"

#define FILES_SHOWN_MAX 10

const struct command_option sandbox_command_options[] = {
    {"policy", "FILE", "allow what this list allows", 0},
    {"allow", "RULE", "allow a host, such as github.com", 0},
    {"workspace", NULL, "also use ./.sandbox-allowlist.txt, once approved", 0},
    OPTION_CREDENTIAL,
    {"host-port", "PORT", "open a port of the host's 127.0.0.1", 0},
    {"read", "PATH", "show a hidden folder or file, read-only", 0},
    {"write", "DIR", "allow writes, except to what the host would run", 0},
    {"write-dot-files", "DIR", "allow all writes, to .git and the like too", 0},
    {"command", "NAME", "run only the programs named; DIR/ names all in it", 0},
    {"env", "NAME[=VALUE]", "pass on or set an environment variable", 0},
    {"user", "USER", "run as this user (default: the caller, behind sudo)", 0},
    {"name", "NAME", "name the sandbox and its log", 0},
    {"rootless", NULL, "need no privilege, and give fewer guarantees", 0},
    {0},
};

static struct words words_of(const struct arguments *arguments, const char *name)
{
    struct words words;

    words.items = option_list(arguments, name, &words.count);
    return words;
}

static int add_host_port(struct sandbox_options *options, const char *text)
{
    uint64_t port;

    if (!text_to_number(text, 1, UINT16_MAX, &port))
        return fail(EINVAL, "--host-port %s: a port is a number from 1 to 65535", text);
    if (port == WEIR_PROXY_PORT || port == WEIR_STAND_IN_PORT || port == WEIR_DNS_PORT ||
        (port >= WEIR_RESOLVER_PORT && port <= WEIR_HAIRPIN_PORT))
        return fail(EINVAL, "--host-port %s: weir itself uses that port in the sandbox", text);
    for (size_t i = 0; i < options->host_port_count; i++) {
        if (options->host_ports[i] == port)
            return 0;
    }
    if (options->host_port_count == SANDBOX_HOST_PORTS_MAX)
        return fail(EINVAL, "--host-port: more than %d ports", SANDBOX_HOST_PORTS_MAX);
    options->host_ports[options->host_port_count++] = port;
    return 0;
}

int sandbox_options_read(const struct arguments *arguments, struct sandbox_options *options)
{
    struct words files = words_of(arguments, "policy");
    struct words rules = words_of(arguments, "allow");
    struct words ports = words_of(arguments, "host-port");
    struct words secrets = words_of(arguments, "credential");
    struct credentials *credentials;
    int r = credentials_take(secrets.items, secrets.count, &credentials);

    *options = (struct sandbox_options){
        .name = option_value(arguments, "name"),
        .user = option_value(arguments, "user"),
        .sources =
            {
                .files = files.items,
                .file_count = files.count,
                .rules = rules.items,
                .rule_count = rules.count,
                .workspace = option_given(arguments, "workspace") ? "." : NULL,
                .credential_hosts = credentials ? &credentials->hosts : NULL,
            },
        .credentials = credentials,
        .readable = words_of(arguments, "read"),
        .writable = words_of(arguments, "write"),
        .wholly_writable = words_of(arguments, "write-dot-files"),
        .programs = words_of(arguments, "command"),
        .variables = words_of(arguments, "env"),
        .rootless = option_given(arguments, "rootless"),
    };
    for (size_t i = 0; r == 0 && i < ports.count; i++)
        r = add_host_port(options, ports.items[i]);
    return r;
}

int sandbox_failed(int error)
{
    return command_failed(error) == STATUS_USAGE ? STATUS_USAGE : STATUS_NO_SANDBOX;
}

void sandbox_option_print(FILE *out, const char *name, const char *value)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789+-./:@_";
    const char *escaped = ESCAPED(value);
    const char *quote = value[strspn(value, plain)] ? "'" : "";

    fprintf(out, "--%s %s", name, quote);
    for (const char *at = escaped; *at; at++) {
        if (*at == '\'')
            fputs("'\\''", out);
        else
            fputc(*at, out);
    }
    fprintf(out, "%s\n", quote);
}

void sandbox_report_files(const struct sandbox_outcome *outcome)
{
    const struct text_list *files = &outcome->refused_files;

    for (size_t i = 0; i < MIN(files->count, FILES_SHOWN_MAX); i++)
        notice("refused to make or move %s", files->items[i]);
    if (files->count)
        notice("the host would later execute what is there; --write-dot-files DIR allows it");
}
