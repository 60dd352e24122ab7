/* From a container's root file system to a tree that ostree deploys. */
#pragma once

#include "daemon/os/store.h"

/* Lays /etc over /usr/etc, and removes it. Writes nothing to @store. */
gboolean mca_layout_move_etc(McaStore *store, OstreeMutableTree *root, GError **error);

/* Does that, deals with /var, and drops what only made sense in a container. */
gboolean mca_layout_convert(McaStore *store, OstreeMutableTree *root, GError **error);
