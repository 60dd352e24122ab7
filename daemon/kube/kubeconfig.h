/* The address and credentials that a kubeconfig's current context names. */
#pragma once

#include <glib.h>

typedef struct {
    GUri *server;          /* always https */
    char *tls_server_name; /* the name to expect in the server's certificate; NULL for its host */
    char *proxy;           /* or NULL */
    gboolean insecure;
    GBytes *authority;   /* PEM; NULL trusts what the system trusts */
    char *token;         /* or NULL */
    GBytes *certificate; /* PEM; NULL, or set together with @key */
    GBytes *key;
} McaKubeconfig;

/* Reads @path and the files that it names. Fails with MCA_ERROR_INVALID_SETTINGS, and quotes no secret. */
McaKubeconfig *mca_kubeconfig_load(const char *path, GError **error);
void mca_kubeconfig_free(McaKubeconfig *config);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaKubeconfig, mca_kubeconfig_free)
