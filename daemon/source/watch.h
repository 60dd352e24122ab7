/* Noticing that a scan would find something else, by inotify on the default main context. */
#pragma once

#include "daemon/host/disk.h"

typedef struct McaWatch McaWatch;
typedef void (*McaWatchFunc)(gpointer data);

/* Calls @func once changes have stopped for @quiet_ms. */
McaWatch *mca_watch_new(guint quiet_ms, McaWatchFunc func, gpointer data, GError **error);
void mca_watch_free(McaWatch *watch);

/* Whether something has changed and the quiet period is still running. */
gboolean mca_watch_is_settling(const McaWatch *watch);

/* Forgets all paths. Add them again before each read, since a change may have moved them. */
void mca_watch_clear(McaWatch *watch);

/* Watches all that mca_scan() looks at for @path: each directory and symlink on the way, and the place where
 * a missing one would appear. */
gboolean mca_watch_add(McaWatch *watch, McaDisk *disk, const char *path, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaWatch, mca_watch_free)
