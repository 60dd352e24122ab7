/* An ostree commit, or one in the making, as a McaTree. */
#pragma once

#include "common/host/tree.h"
#include "daemon/os/store.h"

/* Shows the commit as an image holds it: defaults in /usr/etc, and no /etc. Keeps @store alive. */
McaTree *mca_commit_tree_open(McaStore *store, const char *commit, GError **error);

/* Shows @root as it is at each moment. Keeps both alive. */
McaTree *mca_commit_tree_new(McaStore *store, OstreeMutableTree *root);
