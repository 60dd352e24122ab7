#include "policy/rollout/turn.h"

#define LONGEST_LOOK_S (6 * 3600)
#define STATUS_LAG_MS_PER_MACHINE 250
#define STATUS_STEPS 10

McaTurn
mca_turn_judge(const McaFooting *footing, const McaGoal *goal, gboolean halt_stored)
{
    if (footing->stage == MCA_STAGE_UNKNOWN || footing->stage == MCA_STAGE_UNDER_WAY)
        return MCA_TURN_KEEP;
    /* While the pool does not render, it may yet want the same as before. */
    if (footing->desired.config == NULL)
        return footing->unmanaged ? MCA_TURN_RELEASE : MCA_TURN_KEEP;
    if (!mca_goal_equal(&footing->desired, goal))
        return MCA_TURN_RELEASE;
    if (footing->rolled_back)
        return halt_stored ? MCA_TURN_RELEASE : MCA_TURN_KEEP;

    /* A node that fails and tries again keeps its slot, or the same failure could reach every node. */
    if (footing->degraded || footing->stage == MCA_STAGE_PREPARING ||
        footing->stage == MCA_STAGE_WANTS_SLOT ||
        (footing->stage == MCA_STAGE_HELD_BACK && footing->rebooted))
        return MCA_TURN_KEEP;
    return footing->stage == MCA_STAGE_IDLE && mca_goal_equal(&footing->current, &footing->desired)
               ? MCA_TURN_SOAK
               : MCA_TURN_RELEASE;
}

guint
mca_turn_limit_look_s(guint timeout_s, guint lookers)
{
    return MIN((guint64)timeout_s * MAX(lookers, 1), LONGEST_LOOK_S);
}

guint
mca_turn_limit_status_lag_ms(guint machines, guint progress)
{
    return progress * STATUS_STEPS >= machines ? 0 : machines * STATUS_LAG_MS_PER_MACHINE;
}
