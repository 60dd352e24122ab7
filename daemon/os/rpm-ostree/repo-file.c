#include "daemon/os/rpm-ostree/repo-file.h"

#include "common/error.h"
#include "common/paths.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/rpm-ostree/repodata.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIRECTORY "/etc/yum.repos.d"
#define NAME "mcagent-extensions.repo"
#define COPY "rpms" /* in the state directory, since /run is memory and they may take a gigabyte */
#define OWN_DIRECTORY "# Its directory goes too.\n"

/* What a power cut leaves of it must not break an admin's rpm-ostree, hence skip_if_unavailable. */
#define CONTENTS                                                                                             \
    "[mcagent-extensions]\nname=Extensions\nbaseurl=file://" MCA_STATE_DIR "/" COPY "\n"                     \
    "enabled=1\ngpgcheck=0\nmetadata_expire=1\nskip_if_unavailable=True\n"

/* Returns -1 and sets errno on failure. */
static int
open_directory(const McaRpmSite *site, const char *path)
{
    g_autofree char *resolved = mca_tree_resolve(&site->disk->tree, path, MCA_RESOLVE_ALL, NULL);
    return mca_disk_open_directory(site->disk, resolved != NULL ? resolved : path);
}

static gboolean
copy_out(const McaRpmSite *site, McaStore *store, OstreeMutableTree *image, GError **error)
{
    g_autoptr(McaTree) tree = mca_commit_tree_new(store, image);
    g_autofree char *path = mca_tree_resolve(tree, MCA_RPM_REPOSITORY, MCA_RESOLVE_ALL, error);
    g_autofree char *commit = path != NULL ? mca_store_write_commit(store, image, NULL, error) : NULL;
    if (commit == NULL || !mca_store_flush(store, error))
        return FALSE;

    g_auto(McaFd) state = open_directory(site, MCA_STATE_DIR);
    if (state < 0)
        return mca_fail_errno(error, "opening " MCA_STATE_DIR);
    OstreeRepoCheckoutAtOptions options = {.mode = OSTREE_REPO_CHECKOUT_MODE_USER,
                                           .force_copy = TRUE,
                                           .bareuseronly_dirs = TRUE,
                                           .subpath = path};
    return ostree_repo_checkout_at(mca_store_repo(store), &options, state, COPY, commit, NULL, error) ||
           mca_prefix_error(error, "copying the RPM repository to " MCA_STATE_DIR "/" COPY);
}

static gboolean
write_file(const McaRpmSite *site, GError **error)
{
    g_auto(McaFd) etc = open_directory(site, "/etc");
    gboolean made = etc >= 0 && mkdirat(etc, strrchr(DIRECTORY, '/') + 1, 0755) == 0;
    g_auto(McaFd) directory = open_directory(site, DIRECTORY);

    char *text = g_strconcat("# mcagent removes this file once it has staged a deployment.\n",
                             made ? OWN_DIRECTORY : "", CONTENTS, NULL);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    g_autoptr(McaInode) file = mca_inode_new_file(bytes, 0644, geteuid(), getegid());
    g_autoptr(McaInode) labelled = mca_labels_attach(site->disk, DIRECTORY "/" NAME, file);
    return (directory >= 0 && mca_inode_replace_at(directory, NAME, labelled)) ||
           mca_fail_errno(error, "writing " DIRECTORY "/" NAME);
}

gboolean
mca_repo_file_lend(const McaRpmSite *site, McaStore *store, OstreeMutableTree *image, GError **error)
{
    return copy_out(site, store, image, error) && write_file(site, error);
}

static gboolean
remove_file(const McaRpmSite *site, GError **error)
{
    g_auto(McaFd) directory = open_directory(site, DIRECTORY);
    if (directory < 0)
        return mca_disk_errno_is_absent() || mca_fail_errno(error, "opening " DIRECTORY);

    g_autofree char *temporary = mca_temporary_name(NAME);
    (void)unlinkat(directory, temporary, 0);
    g_autofree char *text = mca_tree_read_text(&site->disk->tree, DIRECTORY "/" NAME, error);
    if (text == NULL || text[0] == '\0')
        return text != NULL;
    if (unlinkat(directory, NAME, 0) != 0)
        return mca_fail_errno(error, "removing " DIRECTORY "/" NAME);

    /* It stays if it is no longer empty. */
    g_auto(McaFd) etc = open_directory(site, "/etc");
    if (etc >= 0 && strstr(text, OWN_DIRECTORY) != NULL)
        (void)unlinkat(etc, strrchr(DIRECTORY, '/') + 1, AT_REMOVEDIR);
    return TRUE;
}

gboolean
mca_repo_file_reclaim(const McaRpmSite *site, GError **error)
{
    if (!remove_file(site, error))
        return FALSE;

    g_auto(McaFd) state = open_directory(site, MCA_STATE_DIR);
    g_autofree char *copy = g_strdup_printf("/proc/self/fd/%d/" COPY, state);
    return state < 0 || mca_rpm_remove_tree(copy) ||
           mca_fail_errno(error, "removing " MCA_STATE_DIR "/" COPY);
}
