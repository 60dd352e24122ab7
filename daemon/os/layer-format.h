/* What importing a layer and applying it have in common. */
#pragma once

#include "daemon/os/store.h"

/* Keys of the commit's metadata. The first three are lists of absolute paths. */
#define MCA_LAYER_KEY_REMOVED "mcagent.removed"
#define MCA_LAYER_KEY_EMPTIED "mcagent.emptied"
#define MCA_LAYER_KEY_IMPLIED "mcagent.implied" /* directories that have no entry of their own */
#define MCA_LAYER_KEY_LINKS "mcagent.links"     /* hard links into lower layers, from path to target */

/* Where the clean @path leads if @root is the root of all symlinks. Missing parts are kept as they are.
 * Fails with MCA_ERROR_PATH_CONFLICT below a file and in a loop. */
char *mca_layer_follow(McaStore *store, OstreeMutableTree *root, const char *path, GError **error);

/* The same, but a symlink at @path itself is left alone. */
char *mca_layer_follow_parents(McaStore *store, OstreeMutableTree *root, const char *path, GError **error);

/* Fails with MCA_ERROR_IMAGE_CORRUPT. @fault is the rest of a sentence about @path. */
gboolean mca_layer_fail(const char *path, const char *fault, GError **error);

/* Fails with @cause. Within an image, a conflict of paths is the image's fault and not the config's. */
gboolean mca_layer_blame_image(const GError *cause, GError **error);
