/* Keeps this node's MachineConfigNode up to date, in the background, if the cluster has that kind. */
#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/cluster/config-node-json.h"

typedef struct McaConfigNode McaConfigNode;

/* @cluster and @report must outlive it. It sets the pool and the gate of @report, and writes nothing while
 * the standing is NULL. */
McaConfigNode *mca_config_node_new(const McaCluster *cluster, const char *name, McaConfigNodeReport *report);
void mca_config_node_free(McaConfigNode *writer);

/* To be called when the report or the Node may have changed. */
void mca_config_node_wake(McaConfigNode *writer);

/* Whether something is on its way to a server that answers. */
gboolean mca_config_node_is_busy(const McaConfigNode *writer);
