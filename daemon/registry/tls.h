/* Whom to trust in talking to one registry, and the certificate to show it. */
#pragma once

#include "common/host/tree.h"

typedef struct {
    GBytes *authorities; /* in PEM: the system's and the host's; NULL to leave libcurl's own */
    char *skipped;       /* a file among those that holds no certificate, or NULL */
    GBytes *certificate; /* the client's, or NULL */
    GBytes *key;
} McaRegistryTls;

/* @registry is HOST[:PORT]. The system's roots are those of the machine that this runs on. */
McaRegistryTls *mca_registry_tls_read(McaTree *host, const char *registry, GError **error);
void mca_registry_tls_free(McaRegistryTls *tls);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRegistryTls, mca_registry_tls_free)
