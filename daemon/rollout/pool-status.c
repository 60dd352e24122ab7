#include "daemon/rollout/pool-status.h"

#include "common/limits.h"
#include "common/text.h"
#include "daemon/kube/timestamp.h"
#include "policy/rollout/turn.h"

static const json_t *
find_condition(const json_t *status, const char *type)
{
    size_t i;
    json_t *condition;

    json_array_foreach (json_object_get(status, "conditions"), i, condition)
        if (g_strcmp0(mca_json_get_string(condition, "type"), type) == 0)
            return condition;
    return NULL;
}

static gboolean
holds(const json_t *condition)
{
    return g_strcmp0(mca_json_get_string(condition, "status"), "True") == 0;
}

typedef struct {
    const char *type;
    gboolean holds;
    const char *reason; /* or NULL */
    const char *message;
} Condition;

static json_t *
encode_condition(const Condition *condition, const json_t *old_status)
{
    const json_t *old = find_condition(old_status, condition->type);
    const char *since =
        holds(old) == condition->holds ? mca_json_get_string(old, "lastTransitionTime") : NULL;
    g_autofree char *now = mca_timestamp_now();
    g_autofree char *message =
        condition->message != NULL ? mca_text_abridge(condition->message, MCA_MAX_MESSAGE_BYTES) : NULL;

    return json_pack("{s:s, s:s, s:s*, s:s*, s:s}", "type", condition->type, "status",
                     condition->holds ? "True" : "False", "reason", condition->reason, "message", message,
                     "lastTransitionTime", since != NULL ? since : now);
}

static const char *
or_unknown(const char *text)
{
    return text != NULL ? text : "unknown";
}

static const char *
explain_standstill(const McaFleet *fleet, const McaRendering *rendering, const McaHalt *halt)
{
    return fleet->goal.config == NULL ? "RenderFailed"
           : halt != NULL             ? "Halted"
           : rendering->awaits_image  ? "WaitingForImage"
           : fleet->paused            ? "Paused"
                                      : NULL;
}

static json_t *
make_conditions(const json_t *old_status, const McaFleet *fleet, const McaRendering *rendering,
                const McaCensus *census, gboolean updated)
{
    const McaHalt *halt = fleet->goal.config != NULL ? mca_fleet_find_halt(fleet, &fleet->goal) : NULL;
    const McaMember *degraded = census->first_degraded;
    const char *standstill = updated ? NULL : explain_standstill(fleet, rendering, halt);
    gboolean unrendered = fleet->goal.config == NULL;
    g_autofree char *halted =
        halt == NULL ? NULL
                     : g_strdup_printf("change the target, or run `mcagent retry --pool %s`. Node %s: %s",
                                       fleet->pool, or_unknown(halt->node), or_unknown(halt->reason));
    g_autofree char *failing =
        degraded != NULL ? g_strdup_printf("Node %s: %s", degraded->name, or_unknown(degraded->reason))
                         : NULL;
    const McaMember *blocker = !updated && standstill == NULL ? mca_fleet_find_blocker(fleet) : NULL;
    g_autofree char *blocked = blocker != NULL
                                   ? g_strdup_printf("no node may start while Node %s is %s", blocker->name,
                                                     blocker->ready ? "cordoned" : "down")
                                   : NULL;
    const Condition conditions[] = {
        {"Updated", updated},
        {"Updating", !updated && standstill == NULL, blocker != NULL ? "NodesUnavailable" : standstill,
         blocked},
        {"Halted", halt != NULL, NULL, halted},
        {"NodeDegraded", degraded != NULL, NULL, failing},
        {"RenderDegraded", unrendered, NULL, unrendered ? rendering->problem : NULL},
        {"Degraded", halt != NULL || degraded != NULL || unrendered},
    };
    json_t *list = json_array();

    for (gsize i = 0; i < G_N_ELEMENTS(conditions); i++)
        json_array_append_new(list, encode_condition(&conditions[i], old_status));
    return list;
}

static void
set_name(json_t *status, const char *key, const char *name)
{
    if (name != NULL)
        json_object_set_new(status, key, json_pack("{s:s}", "name", name));
}

json_t *
mca_pool_status_make(const json_t *pool, const McaFleet *fleet, const McaRendering *rendering)
{
    const json_t *old = json_object_get(pool, "status");
    const McaCensus census = mca_fleet_count(fleet);
    gboolean updated = census.updated == census.machines && fleet->goal.config != NULL;
    json_t *status =
        json_pack("{s:O*, s:i, s:i, s:i, s:i, s:i, s:o}", "observedGeneration",
                  mca_json_get(pool, "metadata.generation"), "machineCount", census.machines,
                  "updatedMachineCount", census.updated, "readyMachineCount", census.ready,
                  "unavailableMachineCount", census.unavailable, "degradedMachineCount", census.degraded,
                  "conditions", make_conditions(old, fleet, rendering, &census, updated));

    /* These two say what all nodes have, so they stay as they were until the last one is done. */
    set_name(status, "configuration",
             updated ? fleet->goal.config : mca_json_get_string(old, "configuration.name"));
    set_name(status, "osImageStream",
             updated ? rendering->stream : mca_json_get_string(old, "osImageStream.name"));
    if (fleet->goal.config != NULL)
        json_object_set_new(status, "target",
                            json_pack("{s:s, s:s*, s:s*}", "name", fleet->goal.config, "image",
                                      fleet->goal.image, "stream", rendering->stream));
    return status;
}

/* Without what changes node by node. */
static json_t *
outline(const json_t *status)
{
    json_t *copy = json_deep_copy(status);
    const char *key;
    void *next;
    size_t i;
    json_t *value;

    json_object_foreach_safe (copy, next, key, value)
        if (g_str_has_suffix(key, "Count"))
            json_object_del(copy, key);
    json_array_foreach (json_object_get(copy, "conditions"), i, value)
        json_object_del(value, "message");
    return copy;
}

static gboolean
is_all_ready(const json_t *status)
{
    return json_equal(json_object_get(status, "readyMachineCount"), json_object_get(status, "machineCount"));
}

gint64
mca_pool_status_limit_lag_ms(const json_t *pool, const json_t *status)
{
    const json_t *old = json_object_get(pool, "status");
    if (json_equal(old, status))
        return -1;

    g_autoptr(json_t) before = outline(old);
    g_autoptr(json_t) after = outline(status);
    json_int_t progress = json_integer_value(json_object_get(status, "updatedMachineCount")) -
                          json_integer_value(json_object_get(old, "updatedMachineCount"));
    /* The last slot is released after the pool is updated, and no later write would carry that. */
    if (!json_equal(before, after) || (is_all_ready(status) && !is_all_ready(old)))
        return 0;
    return mca_turn_limit_status_lag_ms(json_integer_value(json_object_get(status, "machineCount")),
                                        ABS(progress));
}

gboolean
mca_pool_status_is_settled(const json_t *pool, const char *config)
{
    const json_t *status = json_object_get(pool, "status");
    return holds(find_condition(status, "Updated")) &&
           json_equal(json_object_get(status, "observedGeneration"),
                      mca_json_get(pool, "metadata.generation")) &&
           g_strcmp0(mca_json_get_string(status, "configuration.name"), config) == 0;
}
