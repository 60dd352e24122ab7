/* One node's part in a rollout: when it gives its slot back, and when it looks for the elected agent. */
#pragma once

#include "policy/rollout/fleet.h"

typedef enum {
    MCA_STAGE_UNKNOWN, /* no pass has said, or one died */
    MCA_STAGE_IDLE,
    MCA_STAGE_PREPARING,
    MCA_STAGE_HELD_BACK, /* by a pause, a window or a lock */
    MCA_STAGE_WANTS_SLOT,
    MCA_STAGE_UNDER_WAY, /* from the drain to the end of the verification, or of the way back */
} McaStage;

typedef struct {
    McaStage stage;
    McaGoal current;
    McaGoal desired;
    gboolean degraded;
    gboolean rolled_back; /* @desired was tried here, and is held */
    gboolean unmanaged;   /* the node is in no pool */
    gboolean rebooted;    /* for @desired, and has not reached it */
} McaFooting;

typedef enum {
    MCA_TURN_KEEP,
    MCA_TURN_SOAK, /* and then release */
    MCA_TURN_RELEASE,
} McaTurn;

/* What becomes of a slot that was granted for @goal. */
McaTurn mca_turn_judge(const McaFooting *footing, const McaGoal *goal, gboolean halt_stored);

/* The longest that an agent waits between two looks at the elected one, if @lookers do so. It waits a random
 * part of that, so all of them together look about twice in each @timeout_s, however many they are. */
guint mca_turn_limit_look_s(guint timeout_s, guint lookers);

/* How long the status of a pool of @machines may lag behind when only its counts have moved, @progress of
 * them to updated. Each write goes to every agent, so their number must not grow with the pool. */
guint mca_turn_limit_status_lag_ms(guint machines, guint progress);
