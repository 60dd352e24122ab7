/* logind's inhibitor locks that block a shutdown. */
#pragma once

#include "daemon/host/host.h"

/* Sets *@holder to who holds such a lock and why, as one printable line, or to NULL if nobody does. A host
 * with no bus or no logind has none. Blocks, within a time limit. Under --root, only a bus that
 * DBUS_SYSTEM_BUS_ADDRESS names is asked. */
gboolean mca_inhibitors_find(const McaHost *host, char **holder, GError **error);

typedef struct McaInhibitorWatch McaInhibitorWatch;

/* Calls @changed from the main loop whenever the locks may have changed, and once as the watch begins, since
 * they may have before. @changed may free the watch. Never blocks. */
McaInhibitorWatch *mca_inhibitor_watch_new(void (*changed)(gpointer data), gpointer data);
void mca_inhibitor_watch_free(McaInhibitorWatch *watch);
