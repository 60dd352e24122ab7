/* Planning with no host at hand, for one that is taken to have just what a config asks for. */
#pragma once

#include "policy/plan/plan.h"

/* The way from @current to @target. The host has every account, unit and hard link's target that either
 * names, and all the room it takes. If either names an image, it is laid out as ostree has it. Without
 * @with_os, the OS is left out, as by the back end none. The plan's result is not valid. */
McaPlan *mca_stand_in_plan(const McaTarget *current, const McaTarget *target, gboolean with_os);
