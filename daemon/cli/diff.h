/* What a step does to a file, as a unified diff. */
#pragma once

#include "common/update/steps.h"

/* NULL if the step changes no file's contents. For a secret, a binary or a large file, one line that says so.
 * A unit's environment is left out. */
char *mca_diff_step(const McaStep *step);
