/* Noticing changes on a disk, by inotify on the default main context. */
#pragma once

#include "daemon/host/disk.h"

typedef struct McaWatch McaWatch;
typedef void (*McaWatchFunc)(gpointer data);

/* Calls @func once changes have stopped for @quiet_ms, or, unless that is 0, have gone on for @patience_ms.
 */
McaWatch *mca_watch_new(guint quiet_ms, guint patience_ms, McaWatchFunc func, gpointer data, GError **error);
void mca_watch_free(McaWatch *watch);

/* Whether something has changed and the quiet period is still running. */
gboolean mca_watch_is_settling(const McaWatch *watch);

/* Forgets all paths. Add them again before each read, since a change may have moved them. */
void mca_watch_clear(McaWatch *watch);

/* Watches all that mca_scan() looks at for @path: each directory and symlink on the way, and the place where
 * a missing one would appear. */
gboolean mca_watch_add(McaWatch *watch, McaDisk *disk, const char *path, GError **error);

/* Watches the inode at the resolved @path, and each directory on the way to it. */
gboolean mca_watch_add_inode(McaWatch *watch, McaDisk *disk, const char *path, GError **error);

/* Watches for names to come and go in the directory at the resolved @path. */
gboolean mca_watch_add_names(McaWatch *watch, McaDisk *disk, const char *path, GError **error);

/* Forgets the changes so far. */
void mca_watch_dismiss(McaWatch *watch);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaWatch, mca_watch_free)
