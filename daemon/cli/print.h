/* Showing a state, to a person or as JSON. Problems and warnings go to standard error. */
#pragma once

#include "common/steps.h"
#include "daemon/engine/state.h"

typedef enum {
    MCA_VIEW_PLAN,     /* of a dry run */
    MCA_VIEW_ROLLBACK, /* the plan of one */
    MCA_VIEW_RESULT,   /* of an apply */
    MCA_VIEW_STATUS,   /* where problems are what was asked for, and go to standard output */
} McaView;

/* @steps are those whose diffs to show, or NULL. */
void mca_print_state(const McaState *state, McaView view, const McaSteps *steps, gboolean json);

void mca_print_findings(const McaFindings *findings);
