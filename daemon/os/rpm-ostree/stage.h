/* Making a deployment with rpm-ostree. */
#pragma once

#include "daemon/os/os.h"

/* A member of McaOsClass. */
McaDeployment *mca_rpm_stage_locked(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings);

/* Removes what a staging has left, even one that was killed: what it lent, and a deployment that is half
 * made.
 */
gboolean mca_rpm_stage_sweep(McaOs *os, GError **error);
