/* Where an image is pulled from, and on what terms, according to the host's settings. */
#pragma once

#include "common/host/tree.h"
#include "common/image/image-ref.h"

typedef struct {
    McaImageRef *ref; /* as rewritten by a table's location */
    gboolean insecure;
} McaEndpoint;

/* The text of MCA_PROXY_FILE, as mca_text_decode() gives it; "" if @host has none. It may hold a password. */
char *mca_endpoints_read_proxy_file(McaTree *host, GError **error);

/* The McaEndpoint to try, in order: the mirrors that serve this kind of reference, then the registry itself.
 * Fails with MCA_ERROR_IMAGE_PULL_FAILED if the settings in @host are invalid, or block all of them. */
GPtrArray *mca_endpoints_list(const McaImageRef *ref, McaTree *host, GError **error);
