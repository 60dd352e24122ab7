#include "policy/render/imagined-host.h"

#include "common/collections.h"
#include "common/paths.h"

#include <string.h>

typedef struct {
    McaTree tree;
    const McaConfig *config;
} ImaginedHost;

static gboolean
is_parent(const McaConfig *config, const char *path)
{
    MCA_FOREACH (const McaEntry, entry, config->entries)
        if (mca_path_is_within(entry->path, path) && !g_str_equal(entry->path, path))
            return TRUE;
    return g_str_equal(path, "/");
}

static McaInode *
imagined_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    const McaConfig *config = ((ImaginedHost *)tree)->config;
    const McaEntry *entry = mca_config_find_entry(config, path);

    if (entry != NULL && entry->contents != NULL)
        return mca_inode_new_file(entry->contents, 0644, 0, 0);
    if (entry != NULL && entry->target != NULL)
        return mca_inode_new_symlink(entry->target, 0, 0);
    return is_parent(config, path) ? mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0) : mca_inode_new_absent();
}

static GPtrArray *
imagined_list(McaTree *tree, const char *path, GError **error)
{
    g_autofree char *prefix = g_build_filename(path, "/", NULL);
    GPtrArray *names = g_ptr_array_new_with_free_func(g_free);

    MCA_FOREACH (const McaEntry, entry, ((ImaginedHost *)tree)->config->entries)
        if (g_str_has_prefix(entry->path, prefix) && strchr(entry->path + strlen(prefix), '/') == NULL)
            g_ptr_array_add(names, g_strdup(entry->path + strlen(prefix)));
    return names;
}

static void
imagined_free(McaTree *tree)
{
    g_free(tree);
}

McaTree *
mca_imagined_host_new(const McaConfig *config)
{
    static const McaTreeClass class = {imagined_lookup, imagined_list, imagined_free};
    ImaginedHost *host = g_new(ImaginedHost, 1);

    *host = (ImaginedHost){{&class}, config};
    return &host->tree;
}
