/* Finding the manifest files at a path. */
#pragma once

#include "common/host/tree.h"

gboolean mca_scan_is_butane_name(const char *name);

/* Called with the path as the admin would write it, and the same with its symlinks resolved. */
typedef gboolean (*McaScanFunc)(McaTree *tree, const char *shown, const char *resolved, gpointer data,
                                GError **error);

/* Calls @func, unless it is NULL, for the file at @path, or in order for each manifest in and below the
 * directory there. Hidden names are passed over, which leaves out editors' files and a mounted ConfigMap's
 * own directories. A Butane file counts, unless its translation lies beside it. A @path that leads nowhere
 * has no files, but a symlink below it that does is a failure. Messages call @path @shown. */
gboolean mca_scan(McaTree *tree, const char *path, const char *shown, McaScanFunc func, gpointer data,
                  GError **error);

/* The paths at which such a scan may enter a git working tree: @path, where each symlink that it follows
 * leads, and each directory below that has a .git. The list ends where the scan would fail. */
GPtrArray *mca_scan_list_roots(McaTree *tree, const char *path);
