/* Where the desired state comes from, and how it becomes a request to the engine. */
#pragma once

#include "common/config/manifests.h"
#include "daemon/cluster/cluster.h"
#include "daemon/engine/engine.h"
#include "daemon/settings.h"
#include "daemon/source/image-cache.h"

/* The settings' source, unless an option names another. */
typedef struct {
    McaHost *host;
    const McaSettings *settings;
    const char *const *from;  /* --from, or NULL. Unlike settings, options name paths outside any --root. */
    const char *kubeconfig;   /* --kubeconfig, or NULL */
    McaImageCache *cache;     /* reading adds to it, and never saves it */
    gboolean config_only;     /* a layered pool's image is neither chosen nor waited for */
    json_t **explanation;     /* as in McaRenderOptions */
    const char *pool;         /* --pool, which under rollout=self stands in for the Node's labels; or NULL */
    const char *const *with;  /* --with, or NULL */
    const McaConfig *current; /* under --against, what stands for the host's; else NULL */
    gboolean previewed;       /* nothing that is read will be applied */
    GHashTable **context;     /* where to put that of mca_build_context_new(); or NULL */
} McaSource;

gboolean mca_source_is_cluster(const McaSource *source);
gboolean mca_source_is_self_rollout(const McaSource *source);

/* Where this process finds a cluster's. */
char *mca_source_locate_kubeconfig(const McaSource *source, GError **error);

/* Asks the source once. One that wants nothing gives a problem. */
McaRequest *mca_source_read(const McaSource *source);

/* Reads and renders the manifests. If there are none, the request wants nothing when @may_be_empty is set,
 * and otherwise has a problem. */
McaRequest *mca_source_read_manifests(const McaSource *source, gboolean may_be_empty);

/* The cluster's OSImageStream as manifests, which are empty if it has none or does not give it. */
McaManifests *mca_source_load_cluster_streams(const McaSource *source, McaFindings *findings);

/* @func may be NULL, for a caller that only waits for the answer. */
McaCluster *mca_source_connect(const McaSource *source, McaClusterFunc func, gpointer data, GError **error);

/* The options for a pass that follow from the settings and the source. */
McaEngineOptions mca_source_get_options(const McaSource *source);

/* What the cluster has given the service as this node's @target. */
McaRequest *mca_source_read_cluster_target(const McaSource *source, const McaClusterTarget *target);

/* Whether there is a manifest at the paths of the settings, or something in the way of one. */
gboolean mca_source_has_own_manifests(const McaSource *source);

/* Fails if an option names a source on a host whose own is set up, which would undo the work at its next
 * pass. */
gboolean mca_source_check_is_own(const McaSource *source, GError **error);
