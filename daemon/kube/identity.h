/* Who a request is made as: a kubeconfig, read anew each time, and what its exec plugin last gave. */
#pragma once

#include "daemon/kube/kubeconfig.h"

typedef struct McaKubeIdentity McaKubeIdentity;

/* The plugin has ended: with @error, or with credentials that are now in @config. Both are the caller's. */
typedef void (*McaKubeIdentityFunc)(McaKubeIdentity *identity, const McaKubeconfig *config,
                                    const GError *error, gpointer data);

McaKubeIdentity *mca_kube_identity_new(const char *kubeconfig, McaKubeIdentityFunc renewed, gpointer data);
void mca_kube_identity_free(McaKubeIdentity *identity);

/* Sets *@config, with its credentials; or leaves it NULL if they take a run of the plugin, after which the
 * callback follows. */
gboolean mca_kube_identity_get(McaKubeIdentity *identity, McaKubeconfig **config, GError **error);

/* Counts the plugin's answers; 0 while none is kept. */
guint64 mca_kube_identity_get_serial(const McaKubeIdentity *identity);

/* The server has refused the credentials of @serial, so they are not used again. */
void mca_kube_identity_reject(McaKubeIdentity *identity, guint64 serial);
