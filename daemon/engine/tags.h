/* Images that are named by a tag. A target is pinned to where its tags led when they were last looked up, so
 * that a tag which moves gives a new target, and one which moves in mid-update changes nothing. */
#pragma once

#include "daemon/engine/state.h"
#include "policy/plan/plan.h"

/* Pins @target to the images that @os was made from. */
void mca_tags_pin(McaTarget *target, const McaOsSpec *os);

/* Pins @target as @state remembers, or for a rollback as it was. Returns whether that covers all its tags. */
gboolean mca_tags_recall(const McaState *state, McaTarget *target);

/* Pins @target afresh, and has @state remember it. The registries' settings are read from @host. A registry
 * that does not answer is only a warning, if an earlier answer or the @booted OS will do. Returns whether a
 * pin moved. */
gboolean mca_tags_look_up(McaState *state, McaTarget *target, McaTree *host, const McaOsSpec *booted,
                          McaFindings *findings);
