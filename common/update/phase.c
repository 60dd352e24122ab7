#include "common/update/phase.h"

#include <stddef.h>

const char *const mca_phase_names[] = {"idle",   "plan",     "prepare", "wait",   "drain",
                                       "commit", "activate", "verify",  "revert", NULL};
