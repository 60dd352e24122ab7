/* What a step does to a file, as a unified diff. */
#pragma once

#include "common/steps.h"

/* NULL if the step changes no file's contents. For a secret or a binary file, one line that says so. */
char *mca_diff_step(const McaStep *step);
