#include "common/update/totals.h"

/* Far from overflowing in a sum, and exact as a double. */
#define MAX_VALUE (G_GINT64_CONSTANT(1) << 53)

void
mca_totals_begin_outage(McaTotals *totals, gint64 now_ms)
{
    if (totals->outage_began_ms == 0)
        totals->outage_began_ms = now_ms;
}

void
mca_totals_end_outage(McaTotals *totals, gint64 now_ms)
{
    if (totals->outage_began_ms == 0)
        return;
    /* A boot may have set the clock back. */
    totals->last_outage_ms = MAX(now_ms - totals->outage_began_ms, 0);
    totals->all_outages_ms += totals->last_outage_ms;
    totals->outage_began_ms = 0;
}

json_t *
mca_totals_to_json(const McaTotals *totals)
{
    return json_pack("{s:I, s:I, s:I, s:I, s:I}", "updates", (json_int_t)totals->updates, "rollbacks",
                     (json_int_t)totals->rollbacks, "outageBegan", (json_int_t)totals->outage_began_ms,
                     "lastOutage", (json_int_t)totals->last_outage_ms, "allOutages",
                     (json_int_t)totals->all_outages_ms);
}

static gint64
get_value(const json_t *json, const char *key)
{
    gint64 value = json_integer_value(mca_json_get(json, key));
    return value > 0 && value < MAX_VALUE ? value : 0;
}

McaTotals
mca_totals_from_json(const json_t *json)
{
    return (McaTotals){get_value(json, "updates"), get_value(json, "rollbacks"),
                       get_value(json, "outageBegan"), get_value(json, "lastOutage"),
                       get_value(json, "allOutages")};
}
