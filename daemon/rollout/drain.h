/* The agent's own drain: cordons its Node, evicts the pods, and gives the node back. Runs on the default main
 * context and never blocks it. Failed requests are repeated with a back-off, and it never gives up: the
 * deadline is the caller's. All that it must remember is on the Node, so a restart or a reboot loses nothing.
 */
#pragma once

#include "daemon/kube/api.h"

typedef struct McaDrain McaDrain;

/* One of the questions below may have a new answer. Called from the main loop, never from inside one of these
 * functions. */
typedef void (*McaDrainFunc)(gpointer data);

/* Sends nothing until it is told what is wanted. @api must outlive it. */
McaDrain *mca_drain_new(McaApi *api, const char *node_name, McaDrainFunc changed, gpointer data);
/* Leaves the Node as it is. */
void mca_drain_free(McaDrain *drain);

/* With TRUE, drains the node and keeps it so. With FALSE, stops evicting and lifts the agent's own cordon,
 * also one from an earlier run, and then falls silent. Saying the same again costs nothing. */
void mca_drain_want(McaDrain *drain, gboolean drained);

/* Whether a drain is wanted, the Node is cordoned, and no pod is left that has to go. */
gboolean mca_drain_is_drained(const McaDrain *drain);

/* Whether no drain is wanted, and the Node is known to have no cordon of the agent's. */
gboolean mca_drain_is_given_back(const McaDrain *drain);

/* What stands in the way of what is wanted, as one printable line that can follow "waiting for", such as "pod
 * shop/db-0 and 2 more: The disruption budget db needs 2 healthy pods and has 2 currently". NULL if nothing
 * does. Valid until the main loop runs again. */
const char *mca_drain_get_obstacle(const McaDrain *drain);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDrain, mca_drain_free)
