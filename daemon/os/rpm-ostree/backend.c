#include "daemon/os/rpm-ostree/backend.h"

#include "common/collections.h"
#include "daemon/os/libostree.h"
#include "daemon/os/rpm-ostree/command.h"
#include "daemon/os/rpm-ostree/layered.h"
#include "daemon/os/rpm-ostree/links.h"
#include "daemon/os/rpm-ostree/preview.h"
#include "daemon/os/rpm-ostree/record.h"
#include "daemon/os/rpm-ostree/site.h"
#include "daemon/os/rpm-ostree/stage.h"

#include <errno.h>
#include <unistd.h>

#define REGISTERED "registered"

static McaBuild *
read_build(const McaDeployments *deployments, OstreeDeployment *deployment, GError **error)
{
    return mca_rpm_record_read(deployments, deployment, NULL, error);
}

static gboolean
unstage(McaOs *os, GError **error)
{
    return mca_rpm_stage_sweep(os, error) && mca_libostree_unstage(os, error);
}

static gboolean
set_default(McaOs *os, const char *id, GError **error)
{
    return mca_rpm_stage_sweep(os, error) && mca_libostree_set_default(os, id, error);
}

static char *
open_for_writing(McaOs *os, const char *id, GError **error)
{
    g_autofree char *root = mca_libostree_open_for_writing(os, id, error);
    g_autoptr(McaDeployments) deployments = root != NULL ? mca_libostree_look(os, error) : NULL;
    OstreeDeployment *deployment = deployments != NULL ? mca_deployments_find(deployments, id, error) : NULL;
    if (deployment == NULL || !mca_links_write(ostree_deployment_get_origin(deployment), root, error))
        return NULL;
    return g_steal_pointer(&root);
}

/* A commit does not say which package a file came with, so each extension answers for all that is layered. */
static gboolean
has_extension(McaOs *os, McaTree *root, const char *name)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_look(os, NULL);
    g_autoptr(McaBuild) booted =
        deployments != NULL ? read_build(deployments, deployments->booted, NULL) : NULL;
    if (booted == NULL)
        return FALSE;
    g_autoptr(McaStore) store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    g_autoptr(GPtrArray) paths = mca_layered_list(store, booted, NULL);
    if (paths == NULL)
        return FALSE;

    MCA_FOREACH (const char, path, paths) {
        g_autoptr(McaInode) inode = mca_tree_lookup(root, path, MCA_LOOKUP_METADATA, NULL);
        if (inode == NULL || inode->type == MCA_INODE_ABSENT)
            return FALSE;
    }
    return TRUE;
}

static gboolean
register_driver(McaOs *os, GError **error)
{
    const char *root = ((McaLibostree *)os)->root;
    g_autoptr(McaRpmSite) site = mca_rpm_site_open(root, error);
    g_autofree char *done = site != NULL ? mca_rpm_site_read(site, REGISTERED) : NULL;
    if (site == NULL || done != NULL)
        return site != NULL;

    /* An admin's `mcagent --once` may have registered their session. */
    g_autoptr(McaRpmStatus) status = mca_rpm_ostree_status(root, error);
    return status != NULL &&
           mca_rpm_ostree_register(root, g_strcmp0(status->driver, MCA_RPM_DRIVER_NAME) == 0, error) &&
           mca_rpm_site_write(site, REGISTERED, "", error);
}

/* rpm-ostree has no command for this. It reads the file anew for each of its commands. */
static gboolean
withdraw_driver(McaOs *os, GError **error)
{
    g_autoptr(McaRpmSite) site = mca_rpm_site_open(((McaLibostree *)os)->root, error);
    g_autofree char *done = site != NULL ? mca_rpm_site_read(site, REGISTERED) : NULL;
    if (done == NULL)
        return site != NULL;

    g_autofree char *record = g_build_filename(site->run, "rpm-ostree/update-driver.gv", NULL);
    if (unlink(record) < 0 && errno != ENOENT)
        return mca_fail_errno(error, "removing %s", record);
    return mca_rpm_site_remove(site, REGISTERED, error);
}

McaOs *
mca_rpm_ostree_open(const char *root, GError **error)
{
    static const McaOsClass class = {
        .name = "rpm-ostree",
        .query = mca_libostree_query,
        .preview = mca_rpm_preview,
        .stage_locked = mca_rpm_stage_locked,
        .open_image = mca_libostree_open_image,
        .unlock = mca_libostree_unlock,
        .unstage = unstage,
        .finalize = mca_libostree_finalize,
        .open_for_writing = open_for_writing,
        .set_default = set_default,
        .has_extension = has_extension,
        .pin_booted = mca_libostree_pin_booted,
        .register_driver = register_driver,
        .withdraw_driver = withdraw_driver,
        .free = mca_libostree_free,
    };
    return mca_libostree_open(&class, read_build, root, error);
}
