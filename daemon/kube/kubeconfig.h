/* The address and credentials that a kubeconfig's current context names. */
#pragma once

#include <glib.h>

#define MCA_KUBELET_KUBECONFIG "/var/lib/kubelet/kubeconfig"

/* A program that prints credentials. */
typedef struct {
    GStrv argv;
    GStrv environment; /* NAME=VALUE, with KUBERNETES_EXEC_INFO */
    char *api_version;
    char *install_hint; /* or NULL */
} McaExec;

typedef struct {
    GUri *server;          /* always https */
    char *tls_server_name; /* the name to expect in the server's certificate; NULL for its host */
    char *proxy;           /* or NULL */
    gboolean insecure;
    GBytes *authority;   /* PEM; NULL trusts what the system trusts */
    char *token;         /* or NULL */
    GBytes *certificate; /* PEM; NULL, or set together with @key */
    GBytes *key;
    McaExec *exec; /* set only if the kubeconfig itself has neither token nor certificate */
} McaKubeconfig;

/* Reads @path and the files that it names. Fails with MCA_ERROR_INVALID_SETTINGS, and quotes no secret. */
McaKubeconfig *mca_kubeconfig_load(const char *path, GError **error);
void mca_kubeconfig_free(McaKubeconfig *config);

/* Whether @text can go into a header, where a line break would begin another. */
gboolean mca_kubeconfig_is_token(const char *text);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaKubeconfig, mca_kubeconfig_free)
