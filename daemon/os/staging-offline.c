#include "daemon/os/staging.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/os/boot-order.h"
#include "daemon/os/store.h"

#include <errno.h>
#include <unistd.h>

/* The record is the future origin file with one group more. */
#define RECORD_PATH "ostree/mcagent-staged"
#define GROUP "staged"

static char *
record_path(OstreeSysroot *sysroot)
{
    return g_build_filename(g_file_peek_path(ostree_sysroot_get_path(sysroot)), RECORD_PATH, NULL);
}

static gboolean
save(OstreeSysroot *sysroot, GKeyFile *record, GError **error)
{
    g_autofree char *path = record_path(sysroot);
    g_autofree char *text = g_key_file_to_data(record, NULL, NULL);
    return g_file_set_contents_full(
        path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, 0644, error);
}

static OstreeDeployment *
to_deployment(GKeyFile *record)
{
    g_autofree char *stateroot = g_key_file_get_string(record, GROUP, "stateroot", NULL);
    g_autofree char *commit = g_key_file_get_string(record, GROUP, "commit", NULL);
    g_autofree char *options = g_key_file_get_string(record, GROUP, "options", NULL);
    if (stateroot == NULL || commit == NULL || options == NULL ||
        !ostree_validate_checksum_string(commit, NULL))
        return NULL;

    g_autoptr(OstreeBootconfigParser) entry = ostree_bootconfig_parser_new();
    ostree_bootconfig_parser_set(entry, "options", options);
    /* It has no serial number yet, and must not pass for a deployment that has. */
    OstreeDeployment *deployment = ostree_deployment_new(0, stateroot, commit, G_MAXINT, NULL, 0);
    ostree_deployment_set_bootconfig(deployment, entry);
    ostree_deployment_set_origin(deployment, record);
    return deployment;
}

/* The record outlives a finalize() that is interrupted at its very end. */
static gboolean
is_finalized(OstreeSysroot *sysroot, OstreeDeployment *staged)
{
    g_autofree char *id = mca_origin_get_id(staged);
    g_autoptr(GPtrArray) deployments = ostree_sysroot_get_deployments(sysroot);
    MCA_FOREACH (OstreeDeployment, deployment, deployments) {
        g_autofree char *other = mca_origin_get_id(deployment);
        if (g_str_equal(id, other))
            return TRUE;
    }
    return FALSE;
}

static gboolean
find(OstreeSysroot *sysroot, OstreeDeployment **staged, GError **error)
{
    g_autofree char *path = record_path(sysroot);
    g_autoptr(GKeyFile) record = g_key_file_new();
    g_autoptr(GError) cause = NULL;
    g_key_file_load_from_file(record, path, G_KEY_FILE_NONE, &cause);
    if (g_error_matches(cause, G_FILE_ERROR, G_FILE_ERROR_NOENT))
        return TRUE;

    g_autoptr(OstreeDeployment) deployment = cause == NULL ? to_deployment(record) : NULL;
    if (deployment == NULL)
        return mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                        "%s: %s; remove it, and the update is staged again", path,
                        cause != NULL ? cause->message : "not a record of a staged deployment");
    if (!is_finalized(sysroot, deployment))
        *staged = g_steal_pointer(&deployment);
    return TRUE;
}

static gboolean
stage_locked(OstreeSysroot *sysroot, OstreeDeployment *booted, const McaBuild *build, GError **error)
{
    g_autoptr(GKeyFile) record = mca_origin_new(build, booted);
    g_autofree char *options = g_strjoinv(" ", build->spec->kargs);
    g_key_file_set_string(record, GROUP, "stateroot", ostree_deployment_get_osname(booted));
    g_key_file_set_string(record, GROUP, "commit", build->commit);
    g_key_file_set_string(record, GROUP, "options", options);
    g_key_file_set_boolean(record, GROUP, "unlocked", FALSE);
    return save(sysroot, record, error);
}

static gboolean
is_locked(OstreeDeployment *staged)
{
    return !g_key_file_get_boolean(ostree_deployment_get_origin(staged), GROUP, "unlocked", NULL);
}

static gboolean
adopt(OstreeSysroot *sysroot, OstreeDeployment *staged, GKeyFile *origin, GError **error)
{
    return save(sysroot, origin, error);
}

static gboolean
unlock(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error)
{
    GKeyFile *record = ostree_deployment_get_origin(staged);
    g_key_file_set_boolean(record, GROUP, "unlocked", TRUE);
    return save(sysroot, record, error);
}

static gboolean
unstage(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error)
{
    g_autofree char *path = record_path(sysroot);
    return unlink(path) == 0 || errno == ENOENT || mca_fail_errno(error, "removing %s", path);
}

static gboolean
has_record(OstreeSysroot *sysroot)
{
    g_autofree char *path = record_path(sysroot);
    return g_file_test(path, G_FILE_TEST_EXISTS);
}

static gboolean
holds_only(OstreeSysroot *sysroot, const char *place, GHashTable *names)
{
    g_autofree char *path = g_build_filename(g_file_peek_path(ostree_sysroot_get_path(sysroot)), place, NULL);
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory != NULL && (name = g_dir_read_name(directory)) != NULL;)
        if (!g_hash_table_contains(names, name))
            return FALSE;
    return directory != NULL;
}

/* Whether each checkout and kernel has a boot entry. After an interrupted finalize(), one may have none. */
static gboolean
is_tidy(OstreeSysroot *sysroot, const char *stateroot)
{
    g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GPtrArray) deployments = ostree_sysroot_get_deployments(sysroot);
    MCA_FOREACH (OstreeDeployment, deployment, deployments) {
        g_autofree char *checkout = ostree_sysroot_get_deployment_dirpath(sysroot, deployment);
        g_autofree char *origin = ostree_deployment_get_origin_relpath(deployment);
        g_hash_table_add(names, g_path_get_basename(checkout));
        g_hash_table_add(names, g_path_get_basename(origin));
        g_hash_table_add(names, g_strconcat(ostree_deployment_get_osname(deployment), "-",
                                            ostree_deployment_get_bootcsum(deployment), NULL));
    }
    g_autofree char *checkouts = g_build_filename("ostree/deploy", stateroot, "deploy", NULL);
    return holds_only(sysroot, checkouts, names) && holds_only(sysroot, "boot/ostree", names);
}

/* Costs a syncfs. libostree's full clean-up prints to standard output, so the repository is pruned elsewhere.
 */
static gboolean
clean_up(OstreeSysroot *sysroot, GError **error)
{
    return ostree_sysroot_prepare_cleanup(sysroot, NULL, error) || mca_store_explain_failure(error);
}

static gboolean
finalize(OstreeSysroot *sysroot, OstreeDeployment *booted, OstreeDeployment *staged, GError **error)
{
    GKeyFile *origin = ostree_deployment_get_origin(staged);
    if (is_locked(staged))
        return TRUE;
    g_key_file_remove_group(origin, GROUP, NULL);

    g_autoptr(McaBuild) build = mca_origin_read(staged, error);
    if (build == NULL)
        return FALSE;

    const char *stateroot = ostree_deployment_get_osname(staged);
    OstreeSysrootDeployTreeOpts options = {.override_kernel_argv = build->spec->kargs};
    g_autoptr(OstreeDeployment) made = NULL;
    return (is_tidy(sysroot, stateroot) || clean_up(sysroot, error)) &&
           ostree_sysroot_deploy_tree_with_options(sysroot, stateroot, build->commit, origin, booted,
                                                   &options, &made, NULL, error) &&
           mca_boot_order_add(sysroot, made, booted, error) && unstage(sysroot, staged, error) &&
           clean_up(sysroot, error);
}

const McaStaging mca_staging_offline = {
    .find = find,
    .stage_locked = stage_locked,
    .is_locked = is_locked,
    .adopt = adopt,
    .unlock = unlock,
    .unstage = unstage,
    .has_leftovers = has_record,
    .finalize = finalize,
};
