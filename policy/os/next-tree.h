/* A host as it will be once ostree has finalised a deployment, seen before that happens. */
#pragma once

#include "common/host/tree.h"

/* The OS of @image with the /var of @host, and /etc as ostree merges it: the image's default, unless the
 * host's differs from its own default. Takes @image. @host must outlive the result. */
McaTree *mca_next_tree_new(McaTree *host, McaTree *image);
