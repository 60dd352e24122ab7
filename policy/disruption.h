/* What a set of changes costs: the default node disruption policy. */
#pragma once

#include "policy/plan/plan.h"

/* Fills in the actions of @plan from its changes, and warns of a service that the host lacks. */
void mca_disruption_decide(McaPlan *plan);

/* Replaces them with reloads and restarts alone, for a plan that only puts back what the host was booted
 * with. */
void mca_disruption_decide_repair(McaPlan *plan);
