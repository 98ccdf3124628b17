/* An allowlist. Its printed form means the same, and no list opens a metadata address. */

#include "policy/layers.h"
#include "policy/rule.h"
#include "tests/fuzz/fuzz.h"

static struct policy *load(struct policy_sources sources)
{
    AUTO_FREE char *messages = NULL;
    struct policy *policy = NULL;
    size_t size;
    FILE *diagnostics = open_memstream(&messages, &size);

    REQUIRE(diagnostics);
    sources.without_floor = true;
    policy_load(&sources, diagnostics, &policy);
    fclose(diagnostics);
    fuzz_require_printable(messages);
    return policy;
}

static int check_entry(void *policy, const struct policy_entry *entry)
{
    if (entry->scope != POLICY_SCOPE_NAME)
        return 0;

    struct policy_match match = policy_match_name(policy, entry->name, entry->port);

    if (entry->denied)
        REQUIRE(match.outcome == POLICY_DENIED);
    else if (match.outcome != POLICY_DENIED)
        REQUIRE(match.outcome == POLICY_ALLOWED && match.flags == entry->flags);
    return 0;
}

static void check_list(const uint8_t *data, size_t size)
{
    const char *path = fuzz_file(data, size);
    AUTO(policy_free)
    struct policy *policy = load((struct policy_sources){.files = &path, .file_count = 1});
    AUTO_FREE char *printed = NULL;
    struct address metadata;

    if (!policy)
        return;

    FILE *out = open_memstream(&printed, &size);

    REQUIRE(out);
    policy_print(policy, out);
    fclose(out);

    AUTO(policy_free)
    struct policy *again = load((struct policy_sources){.text = printed, .text_name = "printed"});

    REQUIRE(again && strcmp(policy_digest(again), policy_digest(policy)) == 0);
    policy_for_each_entry(policy, check_entry, policy);
    address_parse("169.254.169.254", &metadata);
    REQUIRE(policy_match_address(policy, &metadata, 80).outcome != POLICY_ALLOWED);
}

static void check_rule(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = fuzz_text(data, size);
    char rule[RULE_TEXT_SIZE], again[RULE_TEXT_SIZE];

    if (rule_canonicalize(text, rule) == 0)
        REQUIRE(rule_canonicalize(rule, again) == 0 && strcmp(rule, again) == 0);

    /* The host in a refusal is the workload's choice, and people paste the advice into a shell. */
    if (rule_suggest(text, 0, 0, rule)) {
        REQUIRE(rule_canonicalize(rule, again) == 0);
        REQUIRE(!strpbrk(rule, "*!@$`'\";&|\n"));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_list(data, size);
    check_rule(data, size);
    return 0;
}
