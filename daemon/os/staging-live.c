#include "daemon/os/staging.h"

#include "common/error.h"

#include <errno.h>
#include <unistd.h>

/* Every libostree leaves the staged deployment alone at shutdown while this file exists. */
#define LOCK_DIRECTORY "/run/ostree"
#define LOCK_FILE LOCK_DIRECTORY "/staged-deployment-locked"
#define LOCK_OWNER "mcagent\n"

static gboolean
remove_lock_file(GError **error)
{
    return unlink(LOCK_FILE) == 0 || errno == ENOENT || mca_fail_errno(error, "removing " LOCK_FILE);
}

#if OSTREE_CHECK_VERSION(2023, 8)

static gboolean
lock_ahead(OstreeSysrootDeployTreeOpts *options, GError **error)
{
    options->locked = TRUE;
    return TRUE;
}

static gboolean
is_locked(OstreeDeployment *staged)
{
    return ostree_deployment_is_finalization_locked(staged);
}

static gboolean
unlock(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error)
{
    if (is_locked(staged) && !ostree_sysroot_change_finalization(sysroot, staged, error))
        return FALSE;
    return remove_lock_file(error);
}

#else

static gboolean
lock_ahead(OstreeSysrootDeployTreeOpts *options, GError **error)
{
    if (g_mkdir_with_parents(LOCK_DIRECTORY, 0755) != 0)
        return mca_fail_errno(error, "making " LOCK_DIRECTORY);
    return g_file_set_contents(LOCK_FILE, LOCK_OWNER, -1, error);
}

static gboolean
is_locked(OstreeDeployment *staged)
{
    return g_file_test(LOCK_FILE, G_FILE_TEST_EXISTS);
}

static gboolean
unlock(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error)
{
    return remove_lock_file(error);
}

#endif

static gboolean
find(OstreeSysroot *sysroot, OstreeDeployment **staged, GError **error)
{
    g_set_object(staged, ostree_sysroot_get_staged_deployment(sysroot));
    return TRUE;
}

/* The lock comes first, so that there is no instant at which a shutdown would finalise. */
static gboolean
stage_locked(OstreeSysroot *sysroot, OstreeDeployment *booted, const McaBuild *build, GError **error)
{
    g_autoptr(GKeyFile) origin = mca_origin_new(build, booted);
    g_autoptr(OstreeDeployment) made = NULL;
    OstreeSysrootDeployTreeOpts options = {.override_kernel_argv = build->spec->kargs};
    if (!lock_ahead(&options, error) ||
        !ostree_sysroot_stage_tree_with_options(sysroot, ostree_deployment_get_osname(booted), build->commit,
                                                origin, booted, &options, &made, NULL, error) ||
        !ostree_sysroot_load(sysroot, NULL, error))
        return FALSE;

    /* Some releases of libostree delete the lock file while they stage. */
    OstreeDeployment *staged = ostree_sysroot_get_staged_deployment(sysroot);
    if (staged == NULL || !is_locked(staged))
        return mca_fail(error, MCA_ERROR_STAGING_FAILED,
                        "libostree did not keep the deployment staged and locked; build mcagent against the "
                        "libostree of this host");
    return TRUE;
}

/* Older releases of rpm-ostree lock with the file, whatever their libostree. */
static gboolean
is_locked_either_way(OstreeDeployment *staged)
{
    return is_locked(staged) || g_file_test(LOCK_FILE, G_FILE_TEST_EXISTS);
}

static gboolean
adopt(OstreeSysroot *sysroot, OstreeDeployment *staged, GKeyFile *origin, GError **error)
{
    if (g_file_test(LOCK_FILE, G_FILE_TEST_EXISTS) && !g_file_set_contents(LOCK_FILE, LOCK_OWNER, -1, error))
        return FALSE;
    return ostree_sysroot_write_origin_file(sysroot, staged, origin, NULL, error);
}

static gboolean
has_our_lock_file(OstreeSysroot *sysroot)
{
    g_autofree char *owner = NULL;
    g_file_get_contents(LOCK_FILE, &owner, NULL, NULL);
    return g_strcmp0(owner, LOCK_OWNER) == 0;
}

static gboolean
unstage(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error)
{
    if (staged != NULL) {
        g_autoptr(GPtrArray) deployments = ostree_sysroot_get_deployments(sysroot);
        g_ptr_array_remove(deployments, staged);
        if (!ostree_sysroot_write_deployments_with_options(
                sysroot, deployments, &(OstreeSysrootWriteDeploymentsOpts){0}, NULL, error))
            return FALSE;
    }

    /* Left behind, it would silently hold back the next deployment that an admin stages. */
    return !has_our_lock_file(sysroot) || remove_lock_file(error);
}

const McaStaging mca_staging_live = {
    .find = find,
    .stage_locked = stage_locked,
    .is_locked = is_locked_either_way,
    .adopt = adopt,
    .unlock = unlock,
    .unstage = unstage,
    .has_leftovers = has_our_lock_file,
};
