/* From a reference to the manifest and config of the image for this host. Every pull starts here. */
#pragma once

#include "daemon/registry/client.h"

/* Keeps small documents between pulls, each under a kind and a digest. */
typedef struct {
    /* Leaves *@bytes NULL if there is no such document. */
    gboolean (*load)(gpointer data, const char *kind, const char *digest, GBytes **bytes, GError **error);
    gboolean (*save)(gpointer data, const char *kind, const char *digest, GBytes *bytes, GError **error);
    gpointer data;
} McaDocumentCache;

typedef struct {
    const char *reference;
    const char *tag_digest; /* pins the content, or NULL; mirrors, policy and identity still go by the tag */
    McaTree *host;
    const char *machine;
    const McaDocumentCache *cache; /* or NULL */
    gboolean only_looking;         /* nothing of the image will be installed, so policy.json is not asked */
} McaImageQuery;

typedef struct {
    McaRegistryClient *client; /* for the layers */
    char *digest;              /* that the reference led to: an index's or a manifest's */
    char *manifest_digest;
    McaOciManifest *manifest;
    McaOciConfig *config;
} McaResolvedImage;

/* The host's tree must outlive the result. */
McaResolvedImage *mca_registry_resolve(const McaImageQuery *query, GError **error);
void mca_resolved_image_free(McaResolvedImage *image);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaResolvedImage, mca_resolved_image_free)
