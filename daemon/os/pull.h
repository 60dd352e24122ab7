/* Bringing an image into the store. */
#pragma once

#include "common/oci.h"
#include "common/tree.h"
#include "daemon/os/store.h"

typedef struct {
    OstreeMutableTree *root; /* the layers, merged as a container would see them */
    McaOciConfig *config;
    GPtrArray *refs; /* the names of the refs that cache the image */
} McaImage;

/* Fetches only what @store lacks, so a cached image that is named by its digest needs no network. Each layer
 * is flushed when it is complete. @machine is the host's, as uname(2) gives it. */
McaImage *mca_pull(McaStore *store, const char *reference, McaTree *host, const char *machine,
                   GError **error);
void mca_image_free(McaImage *image);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImage, mca_image_free)
