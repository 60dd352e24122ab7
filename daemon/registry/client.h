/* A blocking client for one image: in a registry and its mirrors, or in an OCI layout. What does not match
 * its digest or size fails with MCA_ERROR_IMAGE_CORRUPT, and all else with MCA_ERROR_IMAGE_PULL_FAILED. */
#pragma once

#include "common/host/tree.h"
#include "common/image/image-ref.h"
#include "common/image/oci.h"

typedef struct McaRegistryClient McaRegistryClient;

/* A blob on its way. Free it before the next request. */
typedef struct McaDownload McaDownload;

/* Reads the registries' settings from @host, which must outlive the client. Contacts nobody. */
McaRegistryClient *mca_registry_client_new(const McaImageRef *ref, McaTree *host, GError **error);
void mca_registry_client_free(McaRegistryClient *client);

/* The name that policy.json judges: never a mirror's, and a directory with its symlinks followed. */
const McaImageRef *mca_registry_client_get_name(const McaRegistryClient *client);

/* The manifest or index with @digest, or with NULL the one that the reference names. */
GBytes *mca_registry_client_get_manifest(McaRegistryClient *client, const char *digest, GError **error);

/* The image's name at the place that serves it. If none has yet, they are asked for the manifest @digest. */
const McaImageRef *mca_registry_client_locate(McaRegistryClient *client, const char *digest, GError **error);

/* The manifest at @tag in that place. Leaves *@manifest NULL if the answer is that there is none. */
gboolean mca_registry_client_get_attachment(McaRegistryClient *client, const char *tag, GBytes **manifest,
                                            GError **error);

/* A whole blob of at most MCA_MAX_IMAGE_DOCUMENT_BYTES. */
GBytes *mca_registry_client_get_blob(McaRegistryClient *client, const McaOciBlob *blob, GError **error);

/* @blob must outlive the download. */
McaDownload *mca_registry_client_download(McaRegistryClient *client, const McaOciBlob *blob, GError **error);

/* For a download that failed after it began, and is freed. If the fault in *@error is the source's and there
 * is another source, drops that one and the error, and returns TRUE. */
gboolean mca_registry_client_pass_over(McaRegistryClient *client, GError **error);

void mca_download_free(McaDownload *download);

/* Has @watch told the size of each piece that is read. */
typedef void (*McaDownloadWatch)(gpointer data, gsize size);
void mca_download_watch(McaDownload *download, McaDownloadWatch watch, gpointer data);

/* Points *@data at the next piece, valid until the next call, and returns its size, or -1 on failure.
 * The pieces are unverified until it has returned 0. */
gssize mca_download_read(McaDownload *download, const void **data, GError **error);

/* Discards the rest. Success means that all that was read is verified. */
gboolean mca_download_finish(McaDownload *download, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRegistryClient, mca_registry_client_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDownload, mca_download_free)
