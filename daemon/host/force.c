#include "daemon/host/force.h"

#include "common/paths.h"

#include <errno.h>
#include <unistd.h>

gboolean
mca_force_is_asked(McaDisk *disk)
{
    g_autoptr(McaInode) inode = mca_tree_lookup(&disk->tree, MCA_FORCE_FILE, MCA_LOOKUP_METADATA, NULL);

    /* A directory could not be removed, and would lift every hold for good. */
    return inode != NULL && inode->type == MCA_INODE_FILE;
}

void
mca_force_clear(McaDisk *disk)
{
    const char *name;
    g_auto(McaFd) parent = mca_force_is_asked(disk) ? mca_disk_open_parent(disk, MCA_FORCE_FILE, &name) : -1;

    if (parent >= 0 && unlinkat(parent, name, 0) < 0)
        g_warning("removing " MCA_FORCE_FILE ": %s", g_strerror(errno));
}
