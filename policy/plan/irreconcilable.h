/* What only the install can set: FIPS mode, and the parts of a config that Ignition alone applies. */
#pragma once

#include "policy/plan/plan.h"
#include "policy/report/side-work.h"

/* The part that an override such as "Disks" stands for, or NULL. */
const char *mca_irreconcilable_find_part(const char *override);

/* Refuses what @target would change of them. @current is the config that was applied last, or NULL. */
void mca_irreconcilable_check(const McaTarget *target, const McaConfig *current, const McaFacts *facts,
                              McaFindings *findings);

/* How the storage of @config differs from the install copy on @host (McaStorageDifference); empty if there is
 * no such copy. */
GPtrArray *mca_irreconcilable_list(const McaConfig *config, McaTree *host);
