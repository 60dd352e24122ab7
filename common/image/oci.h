/* The documents of a container image, in their OCI and Docker forms. Malformed ones fail with
 * MCA_ERROR_IMAGE_CORRUPT, and those for another platform with MCA_ERROR_IMAGE_NOT_BOOTABLE. */
#pragma once

#include "common/document/json.h"
#include "common/limits.h"

#define MCA_MAX_IMAGE_DOCUMENT_BYTES (4 * MCA_MIB) /* an index, a manifest or a config */
#define MCA_MAX_IMAGE_LAYERS 1000
#define MCA_MAX_LAYER_GIB 64 /* as it is sent, and the files in it together */

typedef struct {
    char *digest; /* validated */
    guint64 size;
} McaOciBlob;

/* An index has @for_platform alone, and an image's manifest has the rest. */
typedef struct {
    McaOciBlob *for_platform;
    McaOciBlob *config;
    GPtrArray *layers; /* McaOciBlob, the lowest first */
} McaOciManifest;

typedef struct {
    char *stream;       /* or NULL */
    char *version;      /* or NULL */
    GHashTable *labels; /* name to value, of all that are strings */
} McaOciConfig;

/* @what is for the message. */
McaOciBlob *mca_oci_descriptor_read(const json_t *descriptor, const char *what, GError **error);
void mca_oci_blob_free(McaOciBlob *blob);

/* The entry of a layout's @index that has @tag, or with NULL its only image. Leaves *@entry NULL if there is
 * none, and then says in *@offered what there is. */
gboolean mca_oci_layout_find(GBytes *index, const char *tag, McaOciBlob **entry, char **offered,
                             GError **error);

/* The name of @document: "sha256:" and its hash. */
char *mca_oci_digest_of(GBytes *document);

/* @machine is the host's, as uname(2) gives it. */
McaOciManifest *mca_oci_manifest_parse(GBytes *bytes, const char *machine, GError **error);
void mca_oci_manifest_free(McaOciManifest *manifest);

McaOciConfig *mca_oci_config_parse(GBytes *bytes, const char *machine, GError **error);
void mca_oci_config_free(McaOciConfig *config);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOciBlob, mca_oci_blob_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOciManifest, mca_oci_manifest_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOciConfig, mca_oci_config_free)
