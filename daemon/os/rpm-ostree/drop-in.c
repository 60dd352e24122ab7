#include "daemon/os/rpm-ostree/drop-in.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"
#include "daemon/host/systemd.h"
#include "daemon/os/rpm-ostree/command.h"
#include "daemon/os/rpm-ostree/pull-settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define UNIT "rpm-ostreed.service"
#define DIRECTORY "/systemd/system/" UNIT ".d" /* in /run */
#define NAME "zz-mcagent.conf"                 /* the last to be read wins */
#define COPY "/" MCA_RPM_RUN_DIRECTORY "/pull" /* in /run */
#define STALE "restart-due"                    /* a note: the daemon may not be as its unit's files say */

/* With the dashes, the daemon still starts if systemd has not heard that the copy is gone. skopeo may run
 * unprivileged, so it reads the CAs through the mount. Go takes that file in place of the system's bundle. */
#define BIND "BindReadOnlyPaths=-/run" COPY MCA_PULL_DIRECTORY ":" MCA_PULL_DIRECTORY "\n"
#define AUTHORITIES "Environment=SSL_CERT_FILE=" MCA_PULL_AUTHORITIES "\n"
#define PROXY "EnvironmentFile=-/run" COPY MCA_PULL_PROXY "\n"

/* Writes @inode at @place in /run, with the SELinux label of @seen_as. */
static gboolean
write_inode(const McaRpmSite *site, const char *place, const char *seen_as, McaInode *inode, GError **error)
{
    g_autofree char *path = g_strconcat(site->run, place, NULL);
    g_autofree char *parent = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;
    g_autoptr(McaInode) labelled = mca_labels_attach(site->disk, seen_as, inode);
    g_auto(McaFd) directory = open(parent, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return (directory >= 0 &&
            (inode->type == MCA_INODE_DIRECTORY ? mca_inode_make_directory_at(directory, name, labelled)
                                                : mca_inode_replace_at(directory, name, labelled))) ||
           mca_fail_errno(error, "writing %s", path);
}

static gboolean
make_directories(const McaRpmSite *site, const char *place, int mode, GError **error)
{
    g_autofree char *path = g_strconcat(site->run, place, NULL);
    return g_mkdir_with_parents(path, mode) == 0 || mca_fail_errno(error, "making %s", path);
}

static gboolean
write_copy(const McaRpmSite *site, GHashTable *settings, GError **error)
{
    if (!make_directories(site, COPY "/etc", 0700, error))
        return FALSE;
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(settings);
    MCA_FOREACH (const char, path, paths) {
        g_autofree char *place = g_strconcat(COPY, path, NULL);
        if (!write_inode(site, place, path, g_hash_table_lookup(settings, path), error))
            return FALSE;
    }
    return TRUE;
}

static gboolean
write_drop_in(const McaRpmSite *site, GHashTable *wanted, GHashTable *booted, GError **error)
{
    char *text =
        g_strconcat("# mcagent removes this file once it has staged a deployment.\n[Service]\n" BIND,
                    mca_pull_settings_differ(wanted, booted, MCA_PULL_AUTHORITIES) ? AUTHORITIES : "",
                    mca_pull_settings_differ(wanted, booted, MCA_PULL_PROXY) ? PROXY : "", NULL);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    g_autoptr(McaInode) file = mca_inode_new_file(bytes, 0644, geteuid(), getegid());
    return make_directories(site, DIRECTORY, 0755, error) &&
           write_inode(site, DIRECTORY "/" NAME, "/run" DIRECTORY "/" NAME, file, error);
}

/* systemd would make one that is missing, in the booted /etc. */
static gboolean
check_mount_point(const McaRpmSite *site, GError **error)
{
    g_autoptr(McaInode) inode =
        mca_tree_follow(&site->disk->tree, MCA_PULL_DIRECTORY, MCA_LOOKUP_METADATA, error);
    return inode != NULL && (inode->type == MCA_INODE_DIRECTORY ||
                             mca_fail(error, MCA_ERROR_HOST,
                                      "the booted OS has no directory " MCA_PULL_DIRECTORY "; make it"));
}

static gboolean
write_if_needed(const McaRpmSite *site, McaTree *host, McaFindings *findings, GError **error)
{
    /* The new config may be the cure for booted settings that cannot be read. */
    g_autoptr(GHashTable) booted = mca_pull_settings_gather(&site->disk->tree, NULL);
    if (booted == NULL)
        booted = g_hash_table_new(g_str_hash, g_str_equal);

    g_autoptr(GError) cause = NULL;
    g_autoptr(GHashTable) wanted = mca_pull_settings_gather(host, &cause);
    if (wanted != NULL && !mca_pull_settings_differ(wanted, booted, NULL))
        return TRUE;
    if (wanted == NULL || !check_mount_point(site, &cause)) {
        mca_findings_warn(findings, "rpm-ostree pulls with the booted mirrors, CAs, policy and proxy: %s",
                          cause->message);
        return TRUE;
    }
    return mca_rpm_site_write(site, STALE, "", error) && write_copy(site, wanted, error) &&
           write_drop_in(site, wanted, booted, error);
}

static gboolean
is_stale(const McaRpmSite *site)
{
    g_autofree char *note = mca_rpm_site_read(site, STALE);
    return note != NULL;
}

gboolean
mca_drop_in_lend(const McaRpmSite *site, const char *root, McaTree *host, McaFindings *findings,
                 GError **error)
{
    if (!write_if_needed(site, host, findings, error))
        return FALSE;
    if (!is_stale(site))
        return TRUE;
    return ((root != NULL || mca_systemd_reload(error)) && mca_rpm_ostree_wait_until_idle(root, error) &&
            (root != NULL || mca_systemd_try_restart(UNIT, error))) ||
           mca_prefix_error(error, "restarting " UNIT " with the config's settings for the pull");
}

/* Asking a daemon that is not running would start it. */
static gboolean
restart_if_idle(GError **error)
{
    gboolean running;
    if (!mca_systemd_reload(error) || !mca_systemd_is_running(UNIT, &running, error))
        return FALSE;
    return !running || (mca_rpm_ostree_check_idle(NULL, error) && mca_systemd_try_restart(UNIT, error));
}

static gboolean
remove_drop_in(const McaRpmSite *site, GError **error)
{
    g_autofree char *directory = g_strconcat(site->run, DIRECTORY, NULL);
    g_autofree char *temporary_name = mca_temporary_name(NAME);
    g_autofree char *temporary = g_build_filename(directory, temporary_name, NULL);
    g_autofree char *path = g_build_filename(directory, NAME, NULL);
    (void)unlink(temporary);
    if (unlink(path) != 0 && errno != ENOENT)
        return mca_fail_errno(error, "removing %s", path);
    /* It stays if others have drop-ins there. */
    (void)rmdir(directory);
    return TRUE;
}

gboolean
mca_drop_in_reclaim(const McaRpmSite *site, const char *root, GError **error)
{
    if (!is_stale(site))
        return TRUE;
    g_autofree char *copy = g_strconcat(site->run, COPY, NULL);
    if (!remove_drop_in(site, error))
        return FALSE;

    g_autoptr(GError) cause = NULL;
    gboolean restarted = root != NULL || restart_if_idle(&cause);
    if (!restarted)
        g_message(UNIT " is not restarted yet: %s", cause->message);
    if (!mca_rpm_remove_tree(copy))
        return mca_fail_errno(error, "removing %s", copy);
    return !restarted || mca_rpm_site_remove(site, STALE, error);
}
