#include "common/host/inode.h"

#include "common/digest.h"

#include <string.h>

McaInode *
mca_inode_new(McaInodeType type, guint32 mode, guint32 uid, guint32 gid)
{
    McaInode *inode = g_rc_box_new0(McaInode);
    *inode = (McaInode){.type = type, .mode = mode, .uid = uid, .gid = gid};
    return inode;
}

McaInode *
mca_inode_new_absent(void)
{
    return mca_inode_new(MCA_INODE_ABSENT, 0, 0, 0);
}

McaInode *
mca_inode_new_file(GBytes *contents, guint32 mode, guint32 uid, guint32 gid)
{
    McaInode *inode = mca_inode_new(MCA_INODE_FILE, mode, uid, gid);
    inode->contents = g_bytes_ref(contents);
    return inode;
}

McaInode *
mca_inode_new_symlink(const char *target, guint32 uid, guint32 gid)
{
    McaInode *inode = mca_inode_new(MCA_INODE_SYMLINK, 0777, uid, gid);
    inode->target = g_strdup(target);
    return inode;
}

McaInode *
mca_inode_ref(McaInode *inode)
{
    return g_rc_box_acquire(inode);
}

static void
inode_clear(gpointer data)
{
    McaInode *inode = data;
    g_clear_pointer(&inode->contents, g_bytes_unref);
    g_clear_pointer(&inode->xattrs, g_variant_unref);
    g_free(inode->target);
    g_free(inode->checksum);
}

void
mca_inode_unref(McaInode *inode)
{
    g_rc_box_release_full(inode, inode_clear);
}

gboolean
mca_inode_equal(const McaInode *a, const McaInode *b)
{
    if (a->type != b->type || a->mode != b->mode || a->uid != b->uid || a->gid != b->gid)
        return FALSE;
    if (a->type == MCA_INODE_FILE)
        return g_bytes_equal(a->contents, b->contents);
    return g_strcmp0(a->target, b->target) == 0;
}

char *
mca_inode_fingerprint(const McaInode *inode)
{
    g_autoptr(McaDigest) digest = mca_digest_new("sha256");
    g_autofree char *head = g_strdup_printf("%d %o %u %u %s", inode->type, inode->mode, inode->uid,
                                            inode->gid, inode->target != NULL ? inode->target : "");

    mca_digest_update(digest, head, strlen(head) + 1);
    if (inode->contents != NULL)
        mca_digest_update(digest, g_bytes_get_data(inode->contents, NULL), g_bytes_get_size(inode->contents));
    return mca_digest_finish(digest);
}

const char *
mca_inode_describe(const McaInode *inode)
{
    static const char *const descriptions[] = {
        [MCA_INODE_ABSENT] = "missing",        [MCA_INODE_FILE] = "a file",
        [MCA_INODE_DIRECTORY] = "a directory", [MCA_INODE_SYMLINK] = "a symbolic link",
        [MCA_INODE_HARDLINK] = "a hard link",  [MCA_INODE_SPECIAL] = "a device, socket or FIFO",
    };
    return descriptions[inode->type];
}
