#include "daemon/host/host.h"

#include "common/collections.h"
#include "daemon/os/native.h"
#include "daemon/os/rpm-ostree/backend.h"
#include "daemon/os/sysroot.h"

#include <unistd.h>

static gboolean
open_disk(McaHost *host, GError **error)
{
    g_autofree char *deployment = NULL;
    g_autofree char *var = NULL;
    gboolean ostree = mca_sysroot_exists(host->root);

    if (host->root != NULL && ostree && !mca_sysroot_locate(host->root, &deployment, &var, error))
        return FALSE;

    McaDisk *disk = mca_disk_open(deployment != NULL   ? deployment
                                  : host->root != NULL ? host->root
                                                       : "/",
                                  var, error);
    if (disk == NULL)
        return FALSE;
    disk->running = host->root == NULL;
    g_clear_pointer(&host->disk, mca_disk_free);
    host->disk = disk;
    mca_string_set(&host->var, ostree && var == NULL ? "/var" : var);
    return TRUE;
}

McaHost *
mca_host_open(const char *root, GError **error)
{
    g_autoptr(McaHost) host = g_new0(McaHost, 1);
    host->root = g_strdup(root);

    if (root != NULL && !g_file_test(root, G_FILE_TEST_IS_DIR))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "--root %s is not a directory; name a tree or an ostree sysroot", root));
    if (!open_disk(host, error))
        return NULL;

    if (root != NULL)
        host->boot_id = g_strdup("none");
    else if (!g_file_get_contents("/proc/sys/kernel/random/boot_id", &host->boot_id, NULL, error))
        return NULL;
    g_strstrip(host->boot_id);
    return g_steal_pointer(&host);
}

void
mca_host_free(McaHost *host)
{
    g_clear_pointer(&host->os, mca_os_free);
    g_clear_pointer(&host->disk, mca_disk_free);
    g_free(host->root);
    g_free(host->var);
    g_free(host->boot_id);
    g_free(host);
}

static gboolean
has_rpm_ostree(McaHost *host)
{
    g_autoptr(McaInode) program =
        mca_tree_follow(&host->disk->tree, "/usr/bin/rpm-ostree", MCA_LOOKUP_METADATA, NULL);
    return program != NULL && program->type == MCA_INODE_FILE;
}

gboolean
mca_host_use_backend(McaHost *host, McaBackend backend, GError **error)
{
    if (backend == MCA_BACKEND_NONE)
        return TRUE;

    if (host->var == NULL)
        host->no_os_cure =
            "the host does not use ostree; to apply the rest of the config, pass --os-backend none";
    else if (backend == MCA_BACKEND_RPM_OSTREE || (backend == MCA_BACKEND_AUTO && has_rpm_ostree(host)))
        return (host->os = mca_rpm_ostree_open(host->root, error)) != NULL;
    else
        return (host->os = mca_native_open(host->root, error)) != NULL;
    return TRUE;
}

gboolean
mca_host_pretend_boot(McaHost *host, GError **error)
{
    g_free(host->boot_id);
    host->boot_id = g_uuid_string_random();
    return open_disk(host, error);
}

static McaChoice
read_fips_mode(void)
{
    g_autofree char *mode = NULL;
    if (!g_file_get_contents("/proc/sys/crypto/fips_enabled", &mode, NULL, NULL))
        return MCA_CHOICE_UNSET;
    return mode[0] == '1' ? MCA_CHOICE_YES : MCA_CHOICE_NO;
}

McaFacts
mca_host_get_facts(const McaHost *host, McaDisk *disk, const McaDeployment *booted)
{
    gboolean stand_in = host->root != NULL && geteuid() != 0;

    return (McaFacts){
        .tree = &disk->tree,
        .measure = mca_disk_measure,
        .measure_data = disk,
        .image_based = host->var != NULL,
        .root_uid = stand_in ? geteuid() : 0,
        .root_gid = stand_in ? getegid() : 0,
        .fips = host->root == NULL ? read_fips_mode() : MCA_CHOICE_UNSET,
        .booted = booted != NULL ? booted->spec : NULL,
        .no_os_cure = host->no_os_cure,
    };
}
