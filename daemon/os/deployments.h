/* The deployments of a sysroot at one moment, and the right to change them. */
#pragma once

#include "daemon/os/staging.h"
#include "daemon/os/store.h"

typedef struct {
    OstreeSysroot *sysroot;
    const McaStaging *staging;
    GPtrArray *finalized;     /* OstreeDeployment, in the boot loader's order; never empty */
    OstreeDeployment *booted; /* in a sysroot that is not running, the default one */
    OstreeDeployment *staged; /* or NULL */
    gboolean locked;
} McaDeployments;

/* @root is a sysroot, or NULL for the running system. Neither writes nor locks. */
McaDeployments *mca_deployments_read(const char *root, GError **error);

/* Holds the sysroot's lock until it is freed, and fails with MCA_ERROR_BUSY if that is not to be had in time.
 * On the running system, mca_deployments_unshare_mounts() must come first. */
McaDeployments *mca_deployments_lock(const char *root, GError **error);

/* Gives this thread mounts of its own, so that /sysroot and /boot become writable for it alone. */
gboolean mca_deployments_unshare_mounts(GError **error);

/* Reads them again after a change. */
gboolean mca_deployments_reload(McaDeployments *deployments, GError **error);

/* The finalised deployment @id, borrowed. */
OstreeDeployment *mca_deployments_find(const McaDeployments *deployments, const char *id, GError **error);

/* Drops the refs that no deployment needs, and what only they kept. Those in the set @spared stay, unless
 * that is NULL. */
gboolean mca_deployments_collect_garbage(const McaDeployments *deployments, GHashTable *spared,
                                         GError **error);

/* Keeps the commits of @build from being pruned for as long as a deployment has them. */
gboolean mca_deployments_keep_commits(McaStore *store, const McaBuild *build, GError **error);

void mca_deployments_free(McaDeployments *deployments);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDeployments, mca_deployments_free)
