#include "daemon/os/layout.h"

#include "common/error.h"
#include "daemon/os/mtree.h"

/* Lays the directory @from, if there is one, over @to, and leaves it empty. */
static gboolean
move_contents(McaStore *store, OstreeMutableTree *root, const char *from, const char *to, GError **error)
{
    McaMtreeEntry source;
    if (!mca_mtree_find(root, from, &source, error))
        return FALSE;
    if (source.directory == NULL)
        return TRUE;

    const char *metadata = ostree_mutable_tree_get_metadata_checksum(source.directory);
    OstreeMutableTree *target = mca_mtree_make_directory(root, to, metadata, NULL, error);
    return target != NULL &&
           mca_mtree_overlay(&(McaOverlay){.repo = mca_store_repo(store)}, target, source.directory, to,
                             error) &&
           mca_mtree_empty(root, from, error);
}

gboolean
mca_layout_move_etc(McaStore *store, OstreeMutableTree *root, GError **error)
{
    return move_contents(store, root, "/etc", "/usr/etc", error) && mca_mtree_remove(root, "/etc", error);
}

/* Since 2024.3, libostree fills an empty /var from the commit. Before, systemd-tmpfiles has to. */
static gboolean
convert_var(McaStore *store, OstreeMutableTree *root, const char *plain, GError **error)
{
    if (mca_mtree_make_directory(root, "/var", plain, NULL, error) == NULL)
        return FALSE;
    return ostree_check_version(2024, 3) ||
           move_contents(store, root, "/var", "/usr/share/factory/var", error);
}

/* Container builds leave these behind as mount points. On a host they would override DHCP. */
static gboolean
remove_if_empty(McaStore *store, OstreeMutableTree *root, const char *path, GError **error)
{
    McaMtreeEntry entry;
    if (!mca_mtree_find(root, path, &entry, error))
        return FALSE;
    if (entry.file == NULL)
        return TRUE;

    g_autoptr(GFileInfo) info = NULL;
    if (!ostree_repo_load_file(mca_store_repo(store), entry.file, NULL, &info, NULL, NULL, error))
        return FALSE;
    if (g_file_info_get_file_type(info) != G_FILE_TYPE_REGULAR || g_file_info_get_size(info) > 0)
        return TRUE;
    return mca_mtree_remove(root, path, error);
}

/* libostree finds the running system's repository through this link. */
static gboolean
ensure_ostree_link(McaStore *store, OstreeMutableTree *root, GError **error)
{
    McaMtreeEntry entry;
    if (!mca_mtree_find(root, "/ostree", &entry, error))
        return FALSE;
    if (entry.file != NULL)
        return TRUE;

    g_autofree char *link = mca_store_write_symlink(store, "sysroot/ostree", error);
    return link != NULL && mca_mtree_put_file(root, "ostree", link, error);
}

gboolean
mca_layout_convert(McaStore *store, OstreeMutableTree *root, GError **error)
{
    static const char *const mount_points[] = {"/dev", "/proc", "/run", "/sys", "/sysroot", "/tmp"};
    for (gsize i = 0; i < G_N_ELEMENTS(mount_points); i++)
        if (!mca_mtree_empty(root, mount_points[i], error))
            return FALSE;

    g_autofree char *plain = mca_store_write_plain_dirmeta(store, error);
    return plain != NULL && mca_layout_move_etc(store, root, error) &&
           convert_var(store, root, plain, error) &&
           remove_if_empty(store, root, "/usr/etc/hostname", error) &&
           remove_if_empty(store, root, "/usr/etc/resolv.conf", error) &&
           ensure_ostree_link(store, root, error);
}
