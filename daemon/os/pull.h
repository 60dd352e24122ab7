/* Bringing an image into the store. */
#pragma once

#include "common/host/tree.h"
#include "common/image/oci.h"
#include "common/image/progress.h"
#include "daemon/os/store.h"

typedef struct {
    OstreeMutableTree *root; /* the layers, merged as a container would see them */
    McaOciConfig *config;
    char *digest;          /* that the reference led to: an index's or a manifest's */
    char *manifest_digest; /* of this platform's manifest */
    GPtrArray *refs;       /* the names of the refs that cache the image */
} McaImage;

typedef struct {
    McaStore *store;
    McaTree *host;       /* has the registries' settings */
    const char *machine; /* the host's, as uname(2) gives it */
    McaProgress progress;
} McaPuller;

/* Enforces policy.json, on a cached image too.
 * Fetches only what the store lacks, so a cached image whose digest is known needs no network. The last
 * layers await the store's next flush. @tag_digest is where the tag of @reference was found to lead, or NULL.
 */
McaImage *mca_pull(const McaPuller *puller, const char *reference, const char *tag_digest, GError **error);
void mca_image_free(McaImage *image);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImage, mca_image_free)
