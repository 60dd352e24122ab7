/* Follows the PinnedImageSets of the pools that select a Node. */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaPinWatch McaPinWatch;

/* @sets (McaPinnedSet) may be the same as before. Called from the main loop, and from
 * mca_pin_watch_set_labels(). */
typedef void (*McaPinWatchFunc)(const GPtrArray *sets, gpointer data);

/* Says nothing while it does not know, as in a cluster that has no pools or does not show them. */
McaPinWatch *mca_pin_watch_new(McaApi *api, McaPinWatchFunc changed, gpointer data);
void mca_pin_watch_free(McaPinWatch *watch);

/* @labels are the Node's, from name to value. */
void mca_pin_watch_set_labels(McaPinWatch *watch, GHashTable *labels);
