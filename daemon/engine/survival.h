/* Whether the agent outlives an update. If it does not, nothing verifies the update, or takes a corrected
 * one. */
#pragma once

#include "daemon/host/host.h"

/* Adds to the findings of @plan if its result breaks the agent's settings, or takes away its program or
 * units. A @new_deployment must have them even if the host does not yet. */
void mca_survival_check(McaHost *host, McaPlan *plan, gboolean new_deployment);
