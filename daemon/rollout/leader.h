/* The work of a pool's elected agent: it watches all Nodes, grants the slots and writes the pool's status. */
#pragma once

#include "daemon/rollout/pool-status.h"
#include "daemon/rollout/round.h"

typedef struct McaLeader McaLeader;

/* All that @office refers to must outlive it. Its roster and goal are the leader's own to set. */
McaLeader *mca_leader_new(const McaOffice *office);
void mca_leader_free(McaLeader *leader);

/* To be called when the objects, the election or this node's state have news. Copies its arguments.
 * @revision is that of the objects, or NULL. @rendering is NULL unless the node's state speaks of them. */
void mca_leader_follow(McaLeader *leader, const char *revision, const McaGoal *goal,
                       const McaRendering *rendering);

/* Whether it has had a rendering of the present revision, without which it writes no status. */
gboolean mca_leader_has_rendering(const McaLeader *leader);

/* Why it cannot grant slots, or NULL. */
const GError *mca_leader_get_error(const McaLeader *leader);
