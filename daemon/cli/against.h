/* --against: a dry run that takes the current config from a file, and looks at no host. */
#pragma once

#include "common/update/steps.h"
#include "daemon/cli/cli.h"

/* Like mca_engine_preview(), for what the source wants. */
McaState *mca_against_preview(const McaInvocation *invocation, McaSteps **steps);
