/* Whether the agent outlives an update. If it does not, nothing verifies the update, or takes a corrected
 * one. */
#pragma once

#include "daemon/host/host.h"

/* Adds to the findings of @plan if its result breaks the agent's settings, or keeps it from starting. In
 * a @new_deployment it must start even if it does not on the host yet. */
void mca_survival_check(McaHost *host, McaPlan *plan, gboolean new_deployment);
