/* Whether systemd would start the agent in a tree. */
#pragma once

#include "common/findings.h"
#include "common/host/tree.h"

/* Refuses with MCA_ERROR_AGENT_MISSING if the agent's units, or the programs that they run, would not work in
 * @after. Unless that is a @new_deployment, what does not work in @before either is let be. @machine is as
 * uname(2) gives it. */
void mca_agent_start_check(McaTree *before, McaTree *after, gboolean new_deployment, const char *machine,
                           McaFindings *findings);
