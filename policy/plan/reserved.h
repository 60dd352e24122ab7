/* The agent's own paths, which no config may write. */
#pragma once

#include "common/host/inode.h"

/* Ends with NULL. */
extern const char *const mca_reserved_paths[];

/* Whether something of @type at @path would be in @reserved, or in the way of it. */
gboolean mca_reserved_is_hit(const char *reserved, const char *path, McaInodeType type);
