/* What to write to a MachineConfigNode. Nothing here can break the rules of its schema, since one refused
 * field would keep all the others from being written. */
#pragma once

#include "common/document/json.h"
#include "policy/report/conditions.h"

typedef struct {
    const McaStanding *standing;
    const char *pool; /* or NULL */
    gboolean image_gate;
    /* What the object has of these two stays while they are NULL. */
    const GPtrArray *pinned_sets;
    const GPtrArray *storage_differences;
} McaConfigNodeReport;

/* A new object for the Node with @name and @uid. */
json_t *mca_config_node_to_object(const McaConfigNodeReport *report, const char *name, const char *uid);

/* Merge patches for @object; NULL if it says all that already. The second applies to that version alone. */
json_t *mca_config_node_to_spec_patch(const McaConfigNodeReport *report, const json_t *object);
json_t *mca_config_node_to_status_patch(const McaConfigNodeReport *report, const json_t *object,
                                        const char *now);
