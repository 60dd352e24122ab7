/* The files that layered packages have added to the /usr of an image. */
#pragma once

#include "common/host/tree.h"
#include "daemon/os/origin.h"
#include "daemon/os/store.h"

/* Their paths in @build, which is in @store. A directory that the image lacks stands for all that is in it.
 */
GPtrArray *mca_layered_list(McaStore *store, const McaBuild *build, GError **error);

/* The tree of the commit @base with those files, but for a kernel, wherever it has none of its own. */
McaTree *mca_layered_carry_over(McaStore *store, const McaBuild *build, const char *base, GError **error);
