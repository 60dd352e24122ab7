/* The certificate authorities that a kubeconfig trusts. */
#pragma once

#include <glib.h>

/* Fails unless @bundle is PEM with at least one certificate, and no damaged one. */
gboolean mca_ca_bundle_check(GBytes *bundle, GError **error);

/* Sets *@rewritten to @kubeconfig with @bundle as its first cluster's CA data. Leaves it NULL if that data
 * has each certificate of @bundle already, or if the cluster has no CA data. @file is for messages. */
gboolean mca_ca_bundle_put_in_kubeconfig(GBytes *bundle, GBytes *kubeconfig, const char *file,
                                         GBytes **rewritten, GError **error);
