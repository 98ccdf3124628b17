/*
 * Which content a person approved for which workspace. A workspace has one record, so approving a
 * new list withdraws the old one and the workload cannot go back to it. Nor can it borrow a list
 * that was approved for another folder.
 *
 * Root keeps records in the system's store and trusts no other, since the workload may run as the
 * user behind sudo. Another user keeps them in their state directory, and trusts both.
 *
 * `folder` is absolute, with links resolved; `digest` is the list's SHA-256 in hexadecimal.
 */
#pragma once

#include <stdbool.h>

#define APPROVAL_SYSTEM_PARENT "/var/lib/weir"
#define APPROVAL_SYSTEM_STORE APPROVAL_SYSTEM_PARENT "/approvals"
#define APPROVAL_USER_STORE "weir/approvals" /* in $XDG_STATE_HOME, or ~/.local/state */

bool approval_exists(const char *folder, const char *digest);

/* Makes the caller's store, and fails if it could not keep a record out of the workload's reach. */
int approval_check_store(const char *folder);

int approval_record(const char *folder, const char *digest);

/* Removes the caller's record. -EPERM if the system's store holds one that only root can remove. */
int approval_revoke(const char *folder);
