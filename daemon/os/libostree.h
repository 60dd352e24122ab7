/* What every back end leaves to libostree. None of it needs a bus or a daemon, so it works at shutdown and in
 * the early boot. */
#pragma once

#include "daemon/os/deployments.h"
#include "daemon/os/os.h"

/* Tells what @deployment, one of @deployments, was made from. */
typedef McaBuild *(*McaBuildReader)(const McaDeployments *deployments, OstreeDeployment *deployment,
                                    GError **error);

/* It keeps nothing of the sysroot between calls, because admins and the shutdown change that too. */
typedef struct {
    McaOs parent;
    McaBuildReader read;
    char *root;
    gboolean has_own_mounts;
} McaLibostree;

/* @root is an ostree sysroot, or NULL for the running system. Writes nothing. Every McaOs below is one of
 * these. */
McaOs *mca_libostree_open(const McaOsClass *class, McaBuildReader read, const char *root, GError **error);

/* As mca_deployments_read() and mca_deployments_lock(). */
McaDeployments *mca_libostree_look(McaOs *os, GError **error);
McaDeployments *mca_libostree_lock(McaOs *os, GError **error);

McaTree *mca_libostree_open_commit(const McaDeployments *deployments, const char *commit, GError **error);
McaDeployment *mca_libostree_describe(McaOs *os, const McaDeployments *deployments,
                                      OstreeDeployment *deployment, GError **error);

/* Both need the lock, and remove what we staged. At what someone else staged, the first fails. */
gboolean mca_libostree_clear_stage(McaDeployments *deployments, GError **error);
gboolean mca_libostree_remove_ours(McaDeployments *deployments, GError **error);

/* Members of McaOsClass. */
McaOsStatus *mca_libostree_query(McaOs *os, GError **error);
McaTree *mca_libostree_open_image(McaOs *os, const char *id, GError **error);
gboolean mca_libostree_unlock(McaOs *os, const char *id, GError **error);
gboolean mca_libostree_unstage(McaOs *os, GError **error);
gboolean mca_libostree_finalize(McaOs *os, GError **error);
char *mca_libostree_open_for_writing(McaOs *os, const char *id, GError **error);
gboolean mca_libostree_set_default(McaOs *os, const char *id, GError **error);
gboolean mca_libostree_pin_booted(McaOs *os, GError **error);
void mca_libostree_free(McaOs *os);
