/* Where an image is pulled from, and on what terms, according to the host's registries.conf. */
#pragma once

#include "common/image-ref.h"
#include "common/tree.h"

typedef struct {
    McaImageRef *ref; /* as rewritten by a table's location */
    gboolean insecure;
} McaEndpoint;

/* The McaEndpoint to try, in order: the mirrors that serve this kind of reference, then the registry itself.
 * Fails with MCA_ERROR_IMAGE_PULL_FAILED if the settings in @host are invalid, or block all of them. */
GPtrArray *mca_endpoints_list(const McaImageRef *ref, McaTree *host, GError **error);
