/* What a set of changes costs under a node disruption policy. */
#pragma once

#include "policy/plan/plan.h"

/* Fills in the actions of @plan from its changes and its policy, and warns of a service that the host lacks.
 * If the policy is in doubt and another could cost less or more, the plan awaits it, or is refused. */
void mca_disruption_decide(McaPlan *plan);

/* Replaces them with reloads and restarts alone, for a plan that only puts back what the host was booted
 * with. */
void mca_disruption_decide_repair(McaPlan *plan);
