/* The host's container storage, which CRI-O shares, by way of podman. Every call blocks, within a time limit.
 */
#pragma once

#include "daemon/host/host.h"

#define MCA_CONTAINER_STORAGE "/var/lib/containers/storage"

typedef struct McaPodman McaPodman;

/* Under --root this process gets a mount namespace of its own, which takes root. */
McaPodman *mca_podman_new(McaHost *host, GError **error);
void mca_podman_free(McaPodman *podman);

/* FALSE too if podman cannot tell; a pull then says why. */
gboolean mca_podman_has(const McaPodman *podman, const char *image);

/* With all the pull secrets that the host has. */
gboolean mca_podman_pull(const McaPodman *podman, const char *image, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPodman, mca_podman_free)
