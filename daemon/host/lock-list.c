#include "daemon/host/lock-list.h"

#include "common/paths.h"
#include "common/text.h"

#include <sys/sysmacros.h>

gboolean
mca_lock_list_has(McaDisk *disk, const char *name)
{
    g_autofree char *path = g_build_filename(MCA_STATE_DIR, name, NULL);
    g_autoptr(McaInode) file = mca_tree_follow(&disk->tree, path, MCA_LOOKUP_METADATA, NULL);
    g_autofree char *locks = NULL;
    if (file == NULL || file->type != MCA_INODE_FILE ||
        !g_file_get_contents("/proc/locks", &locks, NULL, NULL))
        return FALSE;

    /* "1: FLOCK  ADVISORY  WRITE 812 fd:01:131 0 EOF". On btrfs and overlayfs, stat() makes up a device. */
    g_autofree char *device = major(file->device) != 0
                                  ? g_strdup_printf(" %02x:%02x", major(file->device), minor(file->device))
                                  : g_strdup("");
    g_autofree char *ending = g_strdup_printf("%s:%" G_GUINT64_FORMAT " 0 EOF", device, file->number);
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *cursor = locks; mca_text_next_line(&cursor, line);)
        if (strstr(line->str, ": FLOCK ") != NULL && g_str_has_suffix(line->str, ending))
            return TRUE;
    return FALSE;
}
