#include "daemon/host/labels.h"

#include "common/host/os-release.h"
#include "daemon/host/inode-writer.h"

#include <errno.h>
#include <fcntl.h>
#include <ostree.h>
#include <string.h>
#include <sys/stat.h>

struct McaLabels {
    OstreeSePolicy *policy; /* NULL if there is none */
};

/* Debian's tools install a configuration that names a policy, whether or not that is there. */
static gboolean
has_policy(McaTree *tree)
{
    g_autofree char *text = mca_tree_read_text(tree, MCA_POLICY_DIR "/config", NULL);
    g_autoptr(GHashTable) settings = mca_os_release_parse(text != NULL ? text : "");
    const char *type = g_hash_table_lookup(settings, "SELINUXTYPE");
    if (type == NULL)
        return FALSE;

    g_autofree char *path = g_strconcat(MCA_POLICY_DIR "/", type, "/contexts/files/file_contexts", NULL);
    g_autoptr(McaInode) contexts = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, NULL);
    return contexts != NULL && contexts->type == MCA_INODE_FILE;
}

static McaLabels *
load(McaDisk *disk)
{
    McaLabels *labels = g_new0(McaLabels, 1);
    g_autoptr(GError) error = NULL;

    if (has_policy(&disk->tree))
        labels->policy = ostree_sepolicy_new_at(disk->root_fd, NULL, &error);
    if (error != NULL)
        g_warning(
            "files get no SELinux labels, since the policy cannot be loaded: %s; repair " MCA_POLICY_DIR,
            error->message);
    return labels;
}

static char *
find_label(McaDisk *disk, const char *path, McaInodeType type)
{
    if (disk->labels == NULL)
        disk->labels = load(disk);
    if (disk->labels->policy == NULL)
        return NULL;

    guint32 format = type == MCA_INODE_DIRECTORY ? S_IFDIR : type == MCA_INODE_SYMLINK ? S_IFLNK : S_IFREG;
    g_autoptr(GError) error = NULL;
    char *label = NULL;
    if (!ostree_sepolicy_get_label(disk->labels->policy, path, format, &label, NULL, &error))
        g_warning("%s gets no SELinux label: %s; repair " MCA_POLICY_DIR, path, error->message);
    return label;
}

static gboolean
is_label(GVariant *xattr)
{
    const char *name;
    g_variant_get(xattr, "(^&ay@ay)", &name, NULL);
    return g_str_equal(name, MCA_LABEL_XATTR);
}

McaInode *
mca_labels_attach(McaDisk *disk, const char *path, McaInode *inode)
{
    g_autofree char *label = find_label(disk, path, inode->type);
    if (label == NULL)
        return mca_inode_ref(inode);

    g_auto(GVariantBuilder) xattrs = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ayay)"));
    g_variant_builder_add(&xattrs, "(^ay^ay)", MCA_LABEL_XATTR, label);
    for (gsize i = 0; inode->xattrs != NULL && i < g_variant_n_children(inode->xattrs); i++) {
        g_autoptr(GVariant) xattr = g_variant_get_child_value(inode->xattrs, i);
        if (!is_label(xattr))
            g_variant_builder_add_value(&xattrs, xattr);
    }

    McaInode *labelled = mca_inode_new(inode->type, inode->mode, inode->uid, inode->gid);
    labelled->contents = inode->contents != NULL ? g_bytes_ref(inode->contents) : NULL;
    labelled->target = g_strdup(inode->target);
    labelled->xattrs = g_variant_ref_sink(g_variant_builder_end(&xattrs));
    return labelled;
}

gboolean
mca_labels_set(McaDisk *disk, const char *path, int fd)
{
    g_autoptr(McaInode) plain = mca_inode_new(MCA_INODE_FILE, 0, 0, 0);
    g_autoptr(McaInode) labelled = mca_labels_attach(disk, path, plain);
    return mca_inode_write_xattrs(fd, labelled);
}

/* Made in place, since a rename could take a lock away from its holder. It has nothing in it to protect. */
int
mca_labels_open_lock(McaDisk *disk, int directory, const char *path, int access)
{
    const char *name = strrchr(path, '/') + 1;
    int flags = access | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    g_auto(McaFd) fd = openat(directory, name, flags);
    if (fd >= 0 || errno != ENOENT)
        return mca_fd_steal(&fd);

    fd = openat(directory, name, flags | O_CREAT, 0600);
    return fd >= 0 && mca_labels_set(disk, path, fd) ? mca_fd_steal(&fd) : -1;
}

gboolean
mca_inode_has_label(const McaInode *inode)
{
    for (gsize i = 0; inode->xattrs != NULL && i < g_variant_n_children(inode->xattrs); i++) {
        g_autoptr(GVariant) xattr = g_variant_get_child_value(inode->xattrs, i);
        if (is_label(xattr))
            return TRUE;
    }
    return FALSE;
}

void
mca_labels_forget(McaDisk *disk)
{
    g_clear_pointer(&disk->labels, mca_labels_free);
}

void
mca_labels_free(McaLabels *labels)
{
    g_clear_object(&labels->policy);
    g_free(labels);
}
