#include "loader/endpoints.h"

#include <search.h>
#include <string.h>

#include "common/error.h"
#include "common/text.h"

struct endpoint {
    struct weir_peer peer; /* first: the tree's key */
    struct weir_endpoint value;
    /* How many shares there are, and how many give each right. */
    int shares;
    int workload[ACCESS_ANY + 1];
    int proxy[ACCESS_ANY + 1];
    int private_address;
};

static int compare_peers(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct weir_peer));
}

static struct endpoint *find(const struct endpoints *endpoints, const struct weir_peer *peer)
{
    struct endpoint *const *node = tfind(peer, &endpoints->tree, compare_peers);

    return node ? *node : NULL;
}

static enum weir_access widest(const int counts[])
{
    if (counts[ACCESS_ANY])
        return ACCESS_ANY;
    return counts[ACCESS_TLS] ? ACCESS_TLS : ACCESS_NONE;
}

static void count_share(struct endpoint *endpoint, const struct share *share, int change)
{
    endpoint->shares += change;
    endpoint->workload[share->workload] += change;
    endpoint->proxy[share->proxy] += change;
    endpoint->private_address += share->private_address ? change : 0;
    endpoint->value.workload = widest(endpoint->workload);
    endpoint->value.proxy = widest(endpoint->proxy);
    endpoint->value.private_address = endpoint->private_address > 0;
}

static int store(const struct endpoints *endpoints, const struct endpoint *endpoint)
{
    if (endpoints->map >= 0 &&
        bpf_map_update_elem(endpoints->map, &endpoint->peer, &endpoint->value, BPF_ANY) < 0)
        return fail_errno("cannot write weir_endpoints");
    return 0;
}

int endpoints_add(struct endpoints *endpoints, const struct address *address,
                  const struct share *share, const char *name, uint64_t expires_at, bool is_new)
{
    struct weir_peer peer = {.address = kernel_address(address), .port = share->port};
    struct endpoint *endpoint = find(endpoints, &peer);

    if (!endpoint) {
        AUTO_FREE struct endpoint *made = calloc(1, sizeof(*made));

        if (!made)
            return fail_memory();
        made->peer = peer;
        if (!tsearch(made, &endpoints->tree, compare_peers))
            return fail_memory();
        endpoint = TAKE(made);
    }
    if (is_new)
        count_share(endpoint, share, 1);
    if (share->proxy >= endpoint->value.proxy) {
        memset(endpoint->value.name, 0, sizeof(endpoint->value.name));
        text_copy(endpoint->value.name, sizeof(endpoint->value.name), name);
        endpoint->value.name_length = strlen(name);
    }
    endpoint->value.expires_at = MAX(endpoint->value.expires_at, expires_at);
    return store(endpoints, endpoint);
}

void endpoints_remove(struct endpoints *endpoints, const struct address *address,
                      const struct share *share)
{
    struct weir_peer peer = {.address = kernel_address(address), .port = share->port};
    struct endpoint *endpoint = find(endpoints, &peer);

    if (!endpoint)
        return;
    count_share(endpoint, share, -1);
    if (endpoint->shares > 0 && store(endpoints, endpoint) == 0)
        return;

    /* An entry that could not be narrowed goes too, until its next grant. */
    if (endpoints->map >= 0)
        bpf_map_delete_elem(endpoints->map, &peer);
    if (endpoint->shares <= 0) {
        tdelete(&peer, &endpoints->tree, compare_peers);
        free(endpoint);
    }
}

void endpoints_forget(struct endpoints *endpoints)
{
    tdestroy(TAKE(endpoints->tree), free);
}

static void store_node(const void *node, VISIT visit, void *endpoints)
{
    const struct endpoint *endpoint = *(struct endpoint *const *)node;

    /* One that finds the map full is missing, which refuses its connections. */
    if ((visit == postorder || visit == leaf) && store(endpoints, endpoint) < 0)
        bpf_map_delete_elem(((struct endpoints *)endpoints)->map, &endpoint->peer);
}

int endpoints_write_all(struct endpoints *endpoints)
{
    struct weir_peer peer, next;

    if (endpoints->map < 0)
        return 0;

    /* A hash map starts over after a key that is gone, so the next is fetched before deleting. */
    for (bool more = bpf_map_get_next_key(endpoints->map, NULL, &next) == 0; more;) {
        peer = next;
        more = bpf_map_get_next_key(endpoints->map, &peer, &next) == 0;
        if (!find(endpoints, &peer) && bpf_map_delete_elem(endpoints->map, &peer) < 0)
            return fail_errno("cannot remove an entry of weir_endpoints");
    }
    twalk_r(endpoints->tree, store_node, endpoints);
    return 0;
}
