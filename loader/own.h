/* The addresses of the caller's network namespace. They count as private. */
#pragma once

#include <stddef.h>

#include "policy/address.h"

struct own_addresses {
    size_t count;
    struct address *list;
};

/* Reads them again. Returns 1 if they have changed, 0 if not, or an error. */
int own_addresses_update(struct own_addresses *own);

bool own_addresses_hold(const struct own_addresses *own, const struct address *address);

/* A socket that becomes readable when an interface, an address or a TC filter changes. */
int own_addresses_watch(void);
