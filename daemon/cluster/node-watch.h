/* The newest known version of one Node, kept fresh by a list and a watch. */
#pragma once

#include "daemon/kube/api.h"
#include "policy/node/node-protocol.h"

typedef struct McaNodeWatch McaNodeWatch;

/* The Node or the error may have changed. Called from the main loop. */
typedef void (*McaNodeWatchFunc)(gpointer data);

McaNodeWatch *mca_node_watch_new(McaApi *api, const char *name, McaNodeWatchFunc changed, gpointer data);
void mca_node_watch_free(McaNodeWatch *watch);

/* NULL until it has been read, and while it does not exist. Valid until the main loop runs again. */
const McaNode *mca_node_watch_get(const McaNodeWatch *watch);

/* Why the Node cannot be followed just now, or NULL. */
const GError *mca_node_watch_get_error(const McaNodeWatch *watch);

/* Marks the moment at which a request for the Node is sent. */
guint64 mca_node_watch_mark(const McaNodeWatch *watch);

/* Takes in @node, the answer to the request sent at @mark, unless a newer version has arrived meanwhile. */
void mca_node_watch_offer(McaNodeWatch *watch, json_t *node, guint64 mark);
