/* A read-only view of a root file system: a disk, an OS image, or a tree as it would be after a change.
 *
 * This is how facts reach policy/: the rules ask a tree, and do not know what is behind it. */
#pragma once

#include "common/host/inode.h"

typedef struct McaTree McaTree;

typedef enum {
    MCA_LOOKUP_METADATA,
    MCA_LOOKUP_CONTENTS, /* and xattrs; fails on a file above MCA_MAX_FILE_BYTES */
} McaLookup;

/* Paths are absolute and clean. No symlink is followed, so below anything but a directory all is absent. */
typedef struct {
    /* NULL only on failure: a missing path is MCA_INODE_ABSENT. */
    McaInode *(*lookup)(McaTree *tree, const char *path, McaLookup depth, GError **error);
    /* The names in a directory, owned by the array, in any order; none if @path is no directory. */
    GPtrArray *(*list)(McaTree *tree, const char *path, GError **error);
    /* Frees the tree itself too. */
    void (*free)(McaTree *tree);
    /* These two are NULL in a tree that has no disk behind it. */
    int (*open)(McaTree *tree, const char *path);
    gboolean (*holds)(McaTree *tree, const char *path, GBytes *contents);
} McaTreeClass;

/* The first member of each kind of tree. */
struct McaTree {
    const McaTreeClass *class;
};

McaInode *mca_tree_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error);
/* Sorted by name. */
GPtrArray *mca_tree_list(McaTree *tree, const char *path, GError **error);
/* A descriptor from which a file of any size can be read; -1 if it is on no disk, or cannot be opened. */
int mca_tree_open_fd(McaTree *tree, const char *path);
/* Whether @path is a file with just @contents, found without a copy of it in memory. FALSE also if the tree
 * cannot tell that way. */
gboolean mca_tree_surely_holds(McaTree *tree, const char *path, GBytes *contents);
void mca_tree_free(McaTree *tree);

typedef enum {
    MCA_RESOLVE_PARENTS, /* a symlink at the path itself is left alone */
    MCA_RESOLVE_ALL,
    MCA_RESOLVE_TRUSTING, /* all, whoever owns them: for reading what an admin has named */
} McaResolve;

/* Returns @path with symlinks followed inside the tree. Missing parts are kept as they are.
 * Fails with MCA_ERROR_PATH_CONFLICT below a file, on a loop, and at a symlink that someone other than root
 * or the tree's owner could have planted. */
char *mca_tree_resolve(McaTree *tree, const char *path, McaResolve how, GError **error);

/* Whether a user other than root or the tree's owner owns a directory above the resolved @path, and can so
 * put anything there. Sets *@uid to the owner of the topmost such directory. */
gboolean mca_tree_find_controller(McaTree *tree, const char *path, guint32 *uid);

/* Looks @path up as open() would. What cannot be reached, for the reasons above, is absent. */
McaInode *mca_tree_follow(McaTree *tree, const char *path, McaLookup depth, GError **error);

/* The file at @path as a string, following symlinks; "" if there is none. */
char *mca_tree_read_text(McaTree *tree, const char *path, GError **error);

/* The sorted names in the directory at @path, following symlinks; none if there is none. */
GPtrArray *mca_tree_list_following(McaTree *tree, const char *path, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaTree, mca_tree_free)
