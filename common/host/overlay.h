/* A tree with some paths replaced, in memory. */
#pragma once

#include "common/host/tree.h"

/* @base must outlive the overlay. With NULL, the overlay starts as an empty root directory. */
McaTree *mca_overlay_new(McaTree *base);

/* In the rest, @tree is an overlay. This takes its own reference to @inode, which may be an absent one. */
void mca_overlay_set(McaTree *tree, const char *path, McaInode *inode);

/* Puts the same paths over another tree. */
void mca_overlay_set_base(McaTree *tree, McaTree *base);

/* The paths that were set, sorted. The overlay owns them. */
GPtrArray *mca_overlay_get_paths(McaTree *tree);
