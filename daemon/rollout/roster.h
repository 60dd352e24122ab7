/* All Nodes and Leases of the cluster, which only an elected agent and `mcagent status --pool` read. */
#pragma once

#include "daemon/kube/mirror.h"
#include "daemon/rollout/objects.h"
#include "policy/node/node-protocol.h"
#include "policy/rollout/fleet.h"

#define MCA_BARRIER_ANNOTATION "mcagent/barrier"

typedef struct McaRoster McaRoster;

McaRoster *mca_roster_new(McaApi *api, McaMirrorFunc changed, gpointer data);
void mca_roster_free(McaRoster *roster);

/* Whether both have been listed, and are being followed. */
gboolean mca_roster_is_whole(const McaRoster *roster);
const GError *mca_roster_get_error(const McaRoster *roster);

/* The McaLeases as they are now, each with a reference of the array's. */
GPtrArray *mca_roster_copy_leases(const McaRoster *roster);

/* The resourceVersion of the Lease @name, and the barrier annotation of the Node @name; or NULL. */
const char *mca_roster_get_lease_version(const McaRoster *roster, const char *name);
const char *mca_roster_get_barrier(const McaRoster *roster, const char *name);

/* The fleet of the pool with @pace, less its elected agent and its goal. It is valid until the main loop runs
 * again. @pools_serial is not 0, and must change whenever @pools do. */
McaFleet mca_roster_view(McaRoster *roster, GPtrArray *leases, const McaPace *pace, const McaManifests *pools,
                         guint pools_serial);
void mca_fleet_clear(McaFleet *fleet);

/* NULL for a Node in no pool. */
char *mca_node_choose_pool(const McaNode *node, const McaManifests *pools, McaFindings *findings);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRoster, mca_roster_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaFleet, mca_fleet_clear)
