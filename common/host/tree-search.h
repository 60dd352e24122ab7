/* Finding files in a tree as the programs that run in it would: through every symlink, whoever owns it. */
#pragma once

#include "common/host/tree.h"

/* What open() finds at @path, which need not be clean. A relative one starts at the root. */
McaInode *mca_tree_open(McaTree *tree, const char *path, McaLookup depth, GError **error);

/* The text of that file; "" if there is none. */
char *mca_tree_open_text(McaTree *tree, const char *path, GError **error);

/* Adds to @paths those that match the shell @pattern, in order. Parts with no wildcard need not exist. */
gboolean mca_tree_glob(McaTree *tree, const char *pattern, GPtrArray *paths, GError **error);
