/* The certificate authorities that a kubeconfig trusts. */
#pragma once

#include "common/document/json.h"

/* Fails unless @bundle is PEM with at least one certificate, and no damaged one. */
gboolean mca_ca_bundle_check(GBytes *bundle, GError **error);

/* Whether each certificate of @bundle is in @trusted. */
gboolean mca_ca_bundle_has_all(GBytes *trusted, GBytes *bundle);

/* The CA data of the first cluster, or NULL. */
GBytes *mca_ca_bundle_get_from_kubeconfig(const json_t *kubeconfig);

/* Replaces that data with @bundle, and returns @kubeconfig as YAML. */
GBytes *mca_ca_bundle_put_in_kubeconfig(GBytes *bundle, json_t *kubeconfig);
