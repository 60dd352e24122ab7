/* Editing a tree in memory. Nothing here follows a symlink or touches a real file system.
 *
 * Paths are clean, with or without a leading slash. A subtree that is not changed is never loaded. */
#pragma once

#include <ostree.h>

/* What stands at a path, borrowed from the tree. Both are NULL if nothing does. */
typedef struct {
    OstreeMutableTree *directory;
    const char *file; /* the checksum of a file or symlink */
} McaMtreeEntry;

gboolean mca_mtree_find(OstreeMutableTree *root, const char *path, McaMtreeEntry *entry, GError **error);

/* The names in @directory, sorted. */
GPtrArray *mca_mtree_list(OstreeMutableTree *directory, GError **error);

/* Removes what stands at @path, if anything. */
gboolean mca_mtree_remove(OstreeMutableTree *root, const char *path, GError **error);

/* Empties the directory at @path, if there is one. */
gboolean mca_mtree_empty(OstreeMutableTree *root, const char *path, GError **error);

/* Returns the directory at @path, borrowed from the tree. Those that it has to make get the dirmeta object
 * @metadata, and their absolute paths join the set @made, unless that is NULL. Fails with
 * MCA_ERROR_PATH_CONFLICT at anything else on the way. */
OstreeMutableTree *mca_mtree_make_directory(OstreeMutableTree *root, const char *path, const char *metadata,
                                            GHashTable *made, GError **error);

/* Puts the object @checksum at @name in @directory, in place of whatever is there. */
gboolean mca_mtree_put_file(OstreeMutableTree *directory, const char *name, const char *checksum,
                            GError **error);

typedef struct {
    OstreeRepo *repo;
    /* The upper tree only adds: the lower one's directories keep their owner and mode, and a directory that
     * meets anything else fails with MCA_ERROR_PATH_CONFLICT. */
    gboolean additive;
    /* The absolute paths of upper directories that have no owner and mode of their own; or NULL. One that
     * meets anything but a directory is left out, and its path is added to @diverted. */
    GHashTable *implied;
    GPtrArray *diverted;
} McaOverlay;

/* Lays @upper, which stands at the absolute @path, over @lower. */
gboolean mca_mtree_overlay(const McaOverlay *how, OstreeMutableTree *lower, OstreeMutableTree *upper,
                           const char *path, GError **error);
