/* What a host's updates have cost so far. It is part of the state, so it outlasts the reboots it measures. */
#pragma once

#include "common/document/json.h"

typedef struct {
    gint64 updates;         /* that were verified */
    gint64 rollbacks;       /* updates that were taken back after their commit began */
    gint64 outage_began_ms; /* on the wall clock, which alone spans a reboot; 0 outside an outage */
    gint64 last_outage_ms;
    gint64 all_outages_ms;
} McaTotals;

/* Each does nothing if it is so already. */
void mca_totals_begin_outage(McaTotals *totals, gint64 now_ms);
void mca_totals_end_outage(McaTotals *totals, gint64 now_ms);

json_t *mca_totals_to_json(const McaTotals *totals);
/* What is missing or absurd counts as 0. */
McaTotals mca_totals_from_json(const json_t *json);
