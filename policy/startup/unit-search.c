#include "policy/startup/unit-search.h"

#include "common/host/unit-name.h"
#include "common/paths.h"

const char *const mca_unit_directories[] = {MCA_UNITS_DIR, "/usr/local/lib/systemd/system",
                                            "/usr/lib/systemd/system", "/lib/systemd/system", NULL};

char *
mca_unit_find(McaTree *tree, const char *name)
{
    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, name, NULL);
        g_autofree char *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_ALL, NULL);
        if (g_strcmp0(resolved, "/dev/null") == 0)
            return NULL;

        g_autoptr(McaInode) inode =
            resolved != NULL ? mca_tree_lookup(tree, resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
        if (inode != NULL && (inode->type == MCA_INODE_FILE || inode->type == MCA_INODE_HARDLINK))
            return g_steal_pointer(&path);
    }

    g_autofree char *template = mca_unit_name_get_template(name);
    return template != NULL ? mca_unit_find(tree, template) : NULL;
}
