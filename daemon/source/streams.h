/* The cluster's OSImageStream. */
#pragma once

#include <glib.h>

/* Runs the default main context until it has the answer. Leaves *@object, which is JSON, NULL if the cluster
 * has none in either API version. */
gboolean mca_kube_fetch_streams(const char *kubeconfig, GBytes **object, GError **error);
