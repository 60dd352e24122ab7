/* Where drift can appear. An event there only starts a pass, and the planner says whether anything is wrong.
 */
#pragma once

#include "daemon/source/watch.h"

/* Has @watch follow all that the last config left on @disk, and the force file. */
gboolean mca_drift_watch(McaWatch *watch, McaDisk *disk, GError **error);
