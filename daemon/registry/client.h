/* A blocking client for one repository of an OCI registry. What does not match its digest or size fails with
 * MCA_ERROR_IMAGE_CORRUPT, and all else with MCA_ERROR_IMAGE_PULL_FAILED. */
#pragma once

#include "common/image-ref.h"
#include "common/oci.h"
#include "common/tree.h"

typedef struct McaRegistryClient McaRegistryClient;

/* A blob on its way. Free it before the next request. */
typedef struct McaDownload McaDownload;

/* Reads the registries' settings from @host. Contacts nobody. */
McaRegistryClient *mca_registry_client_new(const McaImageRef *ref, McaTree *host, GError **error);
void mca_registry_client_free(McaRegistryClient *client);

/* The manifest or index that @tag_or_digest names. */
GBytes *mca_registry_client_get_manifest(McaRegistryClient *client, const char *tag_or_digest,
                                         GError **error);

/* A whole blob of at most MCA_MAX_IMAGE_DOCUMENT_BYTES. */
GBytes *mca_registry_client_get_blob(McaRegistryClient *client, const McaOciBlob *blob, GError **error);

/* @blob must outlive the download. */
McaDownload *mca_registry_client_download(McaRegistryClient *client, const McaOciBlob *blob, GError **error);
void mca_download_free(McaDownload *download);

/* Points *@data at the next piece, valid until the next call, and returns its size, or -1 on failure.
 * The pieces are unverified until it has returned 0. */
gssize mca_download_read(McaDownload *download, const void **data, GError **error);

/* Discards the rest. Success means that all that was read is verified. */
gboolean mca_download_finish(McaDownload *download, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRegistryClient, mca_registry_client_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDownload, mca_download_free)
