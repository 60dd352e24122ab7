/* What McaCluster does under rollout=self, in place of following a controller. The functions are those of
 * daemon/cluster/cluster.h. */
#pragma once

#include "daemon/cluster/cluster.h"
#include "daemon/cluster/reporter.h"

typedef struct McaRollout McaRollout;

/* mca_rollout_advance() is due. It may be called from anywhere, so it must only note that. */
typedef void (*McaRolloutFunc)(gpointer data);

McaRollout *mca_rollout_new(McaApi *api, McaNodeWatch *watch, McaReporter *reporter, const char *node_name,
                            const McaSelfRollout *settings, McaRolloutFunc changed, gpointer data);
void mca_rollout_free(McaRollout *rollout);

/* Acts on all news, also the watch's and the reporter's. Returns whether a pass is due. */
gboolean mca_rollout_advance(McaRollout *rollout);

const GError *mca_rollout_get_error(const McaRollout *rollout);
const McaClusterTarget *mca_rollout_get_target(const McaRollout *rollout);

const McaGoal *mca_rollout_begin_pass(McaRollout *rollout);
void mca_rollout_take_state(McaRollout *rollout, const McaState *state, gboolean last);
void mca_rollout_report(McaRollout *rollout, const McaNodeReport *report);

gboolean mca_rollout_is_reported(const McaRollout *rollout);
gboolean mca_rollout_is_drained(const McaRollout *rollout);
const char *mca_rollout_get_obstacle(const McaRollout *rollout);
