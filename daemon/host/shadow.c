#include "daemon/host/shadow.h"

#include "common/collections.h"
#include "common/host/accounts.h"
#include "common/paths.h"
#include "common/text.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"

#include <errno.h>
#include <fcntl.h>

#define LOCK_TIMEOUT_MS 15000 /* as long as lckpwdf() waits */
#define LOCK_INTERVAL_MS 50

/* lckpwdf() itself knows only the running system's /etc. */
static int
lock_accounts(McaDisk *disk, int etc)
{
    g_auto(McaFd) fd = mca_labels_open_lock(disk, etc, "/etc/.pwd.lock", O_WRONLY);
    struct flock whole = {.l_type = F_WRLCK, .l_whence = SEEK_SET};

    for (guint waited = 0; fd >= 0 && fcntl(fd, F_OFD_SETLK, &whole) < 0; waited += LOCK_INTERVAL_MS) {
        if ((errno != EAGAIN && errno != EACCES) || waited >= LOCK_TIMEOUT_MS)
            return -1;
        g_usleep(LOCK_INTERVAL_MS * G_TIME_SPAN_MILLISECOND);
    }
    return mca_fd_steal(&fd);
}

gboolean
mca_shadow_apply(McaDisk *disk, GPtrArray *steps, GError **error)
{
    if (steps->len == 0)
        return TRUE;

    g_auto(McaFd) etc = mca_disk_open_directory(disk, "/etc");
    g_auto(McaFd) lock = etc >= 0 ? lock_accounts(disk, etc) : -1;
    if (lock < 0)
        return mca_fail_errno(error, "locking /etc/.pwd.lock");

    g_autoptr(McaInode) file = mca_tree_lookup(&disk->tree, MCA_SHADOW, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return FALSE;
    if (file->type != MCA_INODE_FILE)
        return mca_fail(error, MCA_ERROR_PATH_CONFLICT, MCA_SHADOW " is %s; create it with pwconv",
                        mca_inode_describe(file));

    g_autofree char *text = mca_text_from_bytes(file->contents);
    MCA_FOREACH (const McaPasswordStep, step, steps) {
        g_autofree char *earlier = text;
        text = mca_accounts_set_hash(earlier, step->user, step->after);
    }

    g_autoptr(GBytes) contents = g_bytes_new(text, strlen(text));
    if (g_bytes_equal(contents, file->contents))
        return TRUE;

    g_autoptr(McaInode) edited = mca_inode_new_file(contents, file->mode, file->uid, file->gid);
    edited->xattrs = file->xattrs != NULL ? g_variant_ref(file->xattrs) : NULL;
    g_autoptr(McaInode) labelled = mca_labels_attach(disk, MCA_SHADOW, edited);
    return mca_inode_replace_at(etc, "shadow", labelled) || mca_fail_errno(error, "writing " MCA_SHADOW);
}
