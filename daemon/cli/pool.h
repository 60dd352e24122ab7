/* mcagent status --pool and mcagent retry --pool, which ask the cluster. */
#pragma once

#include "daemon/cli/cli.h"

int mca_command_pool_status(const McaInvocation *invocation);
int mca_command_pool_retry(const McaInvocation *invocation);
