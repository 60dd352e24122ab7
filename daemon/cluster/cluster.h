/* This node in a cluster. Under a controller it follows the Node's annotations, and under rollout=self the
 * cluster's objects and its slot (daemon/rollout). Either way it answers through the annotations.
 * Runs on the default main context and never blocks it. Failed requests are repeated with a back-off. */
#pragma once

#include "daemon/cluster/reporter.h"
#include "daemon/engine/state.h"
#include "daemon/host/host.h"
#include "daemon/kube/api.h"
#include "policy/node/node-protocol.h"
#include "policy/rollout/fleet.h"

typedef struct McaCluster McaCluster;

typedef struct {
    char *name;       /* desiredConfig */
    char *image;      /* desiredImage, or NULL */
    GBytes *manifest; /* the rendered MachineConfig, as JSON; NULL if @error is set */
    GError *error;    /* MCA_ERROR_CONFIG_NOT_FOUND or MCA_ERROR_CLUSTER_UNAVAILABLE; the fetch is repeated */
    json_t *policy;   /* as mca_policy_watch_get() gives it, or NULL */

    /* Only under rollout=self. Then @manifest has all of the cluster's objects, and there is no name yet. */
    char *revision; /* it changes with any of the rest */
    char *pool;
    char *retry; /* the mark of the pool's last retry, or NULL */
} McaClusterTarget;

typedef struct {
    const McaHost *host;
    guint quiet_ms;
    guint timeout_s; /* of the election */
} McaSelfRollout;

typedef enum {
    MCA_CLUSTER_TARGET_CHANGED, /* mca_cluster_get_target() has a new answer, or a slot has come or gone */
    MCA_CLUSTER_PROGRESSED,     /* one of the other questions may have */
} McaClusterEvent;

/* Called from the main loop, never from inside one of the functions below. */
typedef void (*McaClusterFunc)(McaClusterEvent event, gpointer data);

/* Reads @kubeconfig and starts to watch. Writes nothing to the cluster until the first report.
 * @self is NULL under a controller. */
McaCluster *mca_cluster_new(const char *kubeconfig, const char *node_name, const McaSelfRollout *self,
                            McaClusterFunc func, gpointer data, GError **error);
void mca_cluster_free(McaCluster *cluster);

/* From now on a new Node is seeded from @host, and while another daemon runs there, neither the Node nor its
 * MachineConfigNode is written. */
void mca_cluster_speak_for(McaCluster *cluster, McaHost *host, const char *node_name);

/* Whether the Node has been read, and the first fetch of the config that it names has ended. */
gboolean mca_cluster_is_synced(const McaCluster *cluster);

/* For other work with the cluster, which must end before @cluster is freed. */
McaApi *mca_cluster_get_api(const McaCluster *cluster);

/* NULL until it has been read. Valid until the main loop runs again. */
const McaNode *mca_cluster_get_node(const McaCluster *cluster);

/* Why the API server or the Node cannot be reached just now, or NULL. */
const GError *mca_cluster_get_error(const McaCluster *cluster);

/* NULL until it is known, while a newly named config is being fetched, and if the Node names none.
 * Valid until the main loop runs again. */
const McaClusterTarget *mca_cluster_get_target(const McaCluster *cluster);

/* For what annotates the Node beside the reports. */
McaReporter *mca_cluster_get_reporter(const McaCluster *cluster);

/* Returns the goal for which the node holds a rollout slot, or NULL. It keeps that until the pass ends. */
const McaGoal *mca_cluster_begin_pass(McaCluster *cluster);

/* @state must last until the next call. @last ends the pass. */
void mca_cluster_take_state(McaCluster *cluster, const McaState *state, gboolean last);

/* Brings the annotations in line with @report, which replaces the one before, in the background. Done is
 * written only once the controller has answered the request to uncordon. Working replaces neither Degraded
 * nor Unreconcilable. */
void mca_cluster_report(McaCluster *cluster, const McaNodeReport *report);

/* Whether the annotations say all of the last report. */
gboolean mca_cluster_is_reported(const McaCluster *cluster);

/* Whether the drain that the last report asked for is complete, or is not needed on a single-node cluster. */
gboolean mca_cluster_is_drained(const McaCluster *cluster);

/* For the message of a drain that has taken too long. */
char *mca_cluster_explain_drain(const McaCluster *cluster);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaCluster, mca_cluster_free)
