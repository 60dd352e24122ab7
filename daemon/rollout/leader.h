/* The work of a pool's elected agent: it watches all Nodes, grants the slots and writes the pool's status. */
#pragma once

#include "daemon/rollout/pool-status.h"
#include "daemon/rollout/round.h"

typedef struct McaLeader McaLeader;

/* All that @office refers to must outlive it. Its roster and goal are the leader's own to set. */
McaLeader *mca_leader_new(const McaOffice *office);
void mca_leader_free(McaLeader *leader);

/* To be called when the objects, the election or this node's state have news. Copies its arguments.
 * @rendering is NULL while this agent has not rendered the objects as they are now. */
void mca_leader_follow(McaLeader *leader, const McaGoal *goal, const McaRendering *rendering);
