/* The conditions of a MachineConfigNode. They follow from where the host stands, not from what was written
 * before, so a write that was lost or skipped leaves no trace. See docs/monitoring.md. */
#pragma once

#include "policy/report/side-work.h"
#include "policy/report/standing.h"

typedef enum {
    MCA_TRUTH_FALSE,
    MCA_TRUTH_TRUE,
    MCA_TRUTH_UNKNOWN,
} McaTruth;

/* As Kubernetes has them. Ends with NULL. */
extern const char *const mca_truth_names[];

typedef struct {
    char *type;
    McaTruth status;
    char *reason;
    char *message;
} McaCondition;

/* An array that owns its elements. Adding copies. */
GPtrArray *mca_conditions_new(void);
void mca_conditions_add(GPtrArray *conditions, const char *type, McaTruth status, const char *reason,
                        const char *message);

typedef struct {
    const GPtrArray *present;   /* McaCondition, as the object has them */
    const char *present_config; /* its status.configVersion.desired, or NULL */
    gboolean image_gate;
    const GPtrArray *pinned_sets; /* McaPinnedSetStatus; NULL if unknown */
} McaConditionFacts;

/* The conditions that must be added or replaced, the most important first. All others stay. */
GPtrArray *mca_conditions_decide(const McaStanding *standing, const McaConditionFacts *facts);
