/* Showing a plan or a result, to a person or as JSON; and the parts that other commands share. */
#pragma once

#include "common/update/steps.h"
#include "daemon/cli/style.h"
#include "daemon/engine/state.h"

typedef enum {
    MCA_VIEW_PLAN,    /* of a dry run that --apply would carry out */
    MCA_VIEW_PREVIEW, /* of any other */
    MCA_VIEW_RESULT,  /* of an apply */
} McaView;

/* Problems and warnings go to standard error. @steps are those whose diffs to show, or NULL. */
void mca_print_state(const McaState *state, McaView view, const McaSteps *steps, gboolean json);

void mca_print_findings(const McaFindings *findings);
void mca_print_findings_to(FILE *stream, const McaFindings *findings);

/* A line of the table at the top of a plan or a status. */
void mca_print_field(const char *label, const char *value);
void mca_print_identity(const char *label, const McaIdentity *identity);
/* The current one, and the desired one unless the host is at rest there. */
void mca_print_identities(const McaState *state);

/* The first @limit of @changes, and how many of @count that leaves out. */
void mca_print_changes(const GPtrArray *changes, guint count, guint limit);
void mca_print_actions(const GPtrArray *actions);

/* Such as "the update is being taken back". */
char *mca_print_describe_phase(const McaState *state);
McaStyle mca_print_choose_style(const McaState *state);

void mca_print_json(const json_t *json);
