/* A tree that remembers which paths are directories and which are absent. A plan asks that about the same few
 * parents again for each file. */
#pragma once

#include "common/host/tree.h"

/* @base must outlive the snapshot. */
McaTree *mca_snapshot_new(McaTree *base);
