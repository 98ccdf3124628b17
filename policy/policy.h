/*
 * A compiled policy and its matcher. The proxy, the resolver, `weir explain` and the map compiler
 * all ask these functions. A policy never changes; policy/layers.h makes one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "common/cleanup.h"
#include "policy/address.h"
#include "policy/name.h"

#define POLICY_RULES_MAX 1000000
#define POLICY_PORTS_MAX 256 /* different ports in one policy */
#define POLICY_TLS_PORT 443
#define POLICY_ANY_PORT 0
#define POLICY_RULE_TEXT_SIZE 320
#define POLICY_DIGEST_SIZE (sizeof("sha256:") + 64)

enum policy_flag {
    POLICY_PRIVATE = 1 << 0, /* may resolve to a private address */
    POLICY_ECH = 1 << 1,     /* tolerates Encrypted Client Hello */
    POLICY_TCP = 1 << 2,     /* any TCP protocol, with no hello check */
};

/* From most to least trusted. */
enum policy_layer {
    POLICY_LAYER_FLOOR,
    POLICY_LAYER_BASE,
    POLICY_LAYER_OVERLAY,
    POLICY_LAYER_COMMAND, /* --allow, `weir allow` and `weir deny` */
    POLICY_LAYER_WORKSPACE,
};

/* Where a rule was written. `file` belongs to the policy, and is NULL when no rule decides. */
struct policy_origin {
    enum policy_layer layer;
    const char *file;
    uint32_t line;
    const char *note; /* how that file came to be read, such as "through @github", or NULL */
};

enum policy_outcome {
    POLICY_UNLISTED,
    POLICY_ALLOWED,
    POLICY_DENIED,
};

struct policy_match {
    enum policy_outcome outcome;
    unsigned flags;              /* of all the rules that allow it, together */
    uint32_t rule;               /* the deciding rule's number within this policy */
    struct policy_origin origin; /* the denial, or else the most specific rule */
};

struct policy;

void policy_free(struct policy *policy);
DEFINE_CLEANUP(struct policy *, policy_free)

/* `name` is canonical. POLICY_ANY_PORT asks whether it is allowed on some port. */
struct policy_match policy_match_name(const struct policy *policy, const char *name, uint16_t port);

/* Asks the address rules. A metadata address is never allowed. */
struct policy_match policy_match_address(const struct policy *policy, const struct address *address,
                                         uint16_t port);

/* Writes the ports on which `name` is allowed, in rising order, and returns their number. */
size_t policy_ports(const struct policy *policy, const char *name,
                    uint16_t ports[POLICY_PORTS_MAX]);

size_t policy_rule_count(const struct policy *policy);

/* Writes the canonical form of the rule with that number. Returns `text`. */
char *policy_rule_text(const struct policy *policy, uint32_t rule,
                       char text[POLICY_RULE_TEXT_SIZE]);

/* The SHA-256 of what policy_print() writes, as "sha256:HEX". */
const char *policy_digest(const struct policy *policy);

/* Writes the merged rules in canonical form, sorted, without comments. */
void policy_print(const struct policy *policy, FILE *out);

const char *policy_layer_name(enum policy_layer layer);

/*
 * The policy as entries for a longest-match table. A denial has the port POLICY_ANY_PORT and wins
 * over everything. Otherwise the longest entry for the port gives exactly the matcher's flags.
 */
enum policy_scope {
    POLICY_SCOPE_NAME,  /* `name` itself */
    POLICY_SCOPE_BELOW, /* everything under `name`; every name if that is empty */
    POLICY_SCOPE_RANGE, /* the addresses in `range` */
};

struct policy_entry {
    enum policy_scope scope;
    const char *name;
    struct address_range range;
    uint16_t port;
    bool denied;
    unsigned flags;
};

/* Visits at most two entries a rule. Stops at, and returns, a negative result. */
int policy_for_each_entry(const struct policy *policy,
                          int (*visit)(void *context, const struct policy_entry *entry),
                          void *context);

/* A policy is one block without pointers, so that the worker can map it instead of parsing. */
const void *policy_image(const struct policy *policy, size_t *size);

/* Maps the image that `fd` holds, read-only. The caller keeps `fd`. */
int policy_map_image(int fd, struct policy **policy);
