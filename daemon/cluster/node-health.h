/* What a cluster says of this host's health. It blocks, so it is not for the service's loop. */
#pragma once

#include <glib.h>

typedef struct {
    gboolean control_plane;
    gboolean ready;
    gboolean stale; /* the kubelet last spoke in another boot */
} McaNodeHealth;

/* Fails if the API server does not give the Node. @boot_id is the host's, or NULL if that says nothing. */
gboolean mca_node_health_ask(const char *kubeconfig, const char *node_name, const char *boot_id,
                             McaNodeHealth *health, GError **error);
