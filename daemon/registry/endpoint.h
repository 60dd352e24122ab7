/* Where an image is pulled from, and on what terms, according to the host's registries.conf. */
#pragma once

#include "common/image-ref.h"
#include "common/tree.h"

typedef struct {
    McaImageRef *ref; /* as rewritten by a table's location */
    gboolean insecure;
} McaEndpoint;

/* Fails with MCA_ERROR_IMAGE_PULL_FAILED if the settings in @host are invalid, or block @ref. */
McaEndpoint *mca_endpoint_resolve(const McaImageRef *ref, McaTree *host, GError **error);
void mca_endpoint_free(McaEndpoint *endpoint);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaEndpoint, mca_endpoint_free)
