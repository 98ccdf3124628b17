/* The Unix sockets that the host's daemons listen on. */
#pragma once

#include "common/text_list.h"

/* Adds the canonical path of each socket that is bound by an absolute path, in any namespace. */
int sockets_find_bound(struct text_list *paths);
