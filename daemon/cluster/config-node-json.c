#include "daemon/cluster/config-node-json.h"

#include "common/collections.h"
#include "common/text.h"

#include <string.h>

#define UNKNOWN_NAME "not-yet-set"

/* The schema's. */
#define MAX_CONDITIONS 20
#define MAX_PINNED_SETS 100
#define MAX_DIFFERENCES 32
#define MAX_DIFF_CHARACTERS 4096

static gboolean
matches(const char *pattern, const char *text)
{
    return text != NULL && g_regex_match_simple(pattern, text, G_REGEX_RAW, 0);
}

/* A config's name comes from an annotation, where anything can stand. */
static const char *
as_name(const char *text)
{
    return text != NULL && strlen(text) <= MCA_MAX_OBJECT_NAME_BYTES &&
                   matches("\\A([a-z0-9]([-a-z0-9]*[a-z0-9])?)(\\.(?1))*\\z", text)
               ? text
               : UNKNOWN_NAME;
}

static const char *
as_image(const char *text)
{
    return matches("\\A[-\\w.:/]{1,375}@sha256:[0-9a-f]{64}\\z", text) ? text : NULL;
}

/* Whether the merge patch @wanted would change @present, which may be NULL. */
static gboolean
would_change(const json_t *present, json_t *wanted)
{
    const char *key;
    json_t *member;

    if (json_is_null(wanted))
        return present != NULL;
    if (!json_is_object(wanted) || !json_is_object(present))
        return !json_equal(present, wanted);
    json_object_foreach (wanted, key, member)
        if (would_change(json_object_get(present, key), member))
            return TRUE;
    return FALSE;
}

/* Takes @value. */
static void
put(json_t *patch, const json_t *present, const char *key, json_t *value)
{
    if (would_change(json_object_get(present, key), value))
        json_object_set(patch, key, value);
    json_decref(value);
}

json_t *
mca_config_node_to_object(const McaConfigNodeReport *report, const char *name, const char *uid)
{
    return json_pack("{s:s, s:s, s:{s:s, s:[{s:s, s:s, s:s, s:s}]}, s:{s:{s:s}, s:{s:s}, s:{s:s}}}",
                     "apiVersion", "machineconfiguration.openshift.io/v1", "kind", "MachineConfigNode",
                     "metadata", "name", name, "ownerReferences", "apiVersion", "v1", "kind", "Node", "name",
                     name, "uid", uid, "spec", "node", "name", name, "pool", "name", as_name(report->pool),
                     "configVersion", "desired", as_name(report->standing->current_config));
}

json_t *
mca_config_node_to_spec_patch(const McaConfigNodeReport *report, const json_t *object)
{
    const McaStanding *standing = report->standing;
    const json_t *present = mca_json_get(object, "spec");
    const char *image = as_image(standing->desired_layered_image);
    g_autoptr(json_t) spec = json_object();

    if (report->pool != NULL)
        put(spec, present, "pool", json_pack("{s:s}", "name", as_name(report->pool)));

    /* The spec names a config only once that has passed its checks. */
    if (mca_standing_is_settled(standing) || standing->phase >= MCA_PHASE_WAIT) {
        put(spec, present, "configVersion", json_pack("{s:s}", "desired", as_name(standing->desired_config)));
        if (report->image_gate)
            put(spec, present, "configImage",
                image != NULL ? json_pack("{s:s}", "desiredImage", image) : json_null());
    }
    return json_object_size(spec) > 0 ? json_pack("{s:O}", "spec", spec) : NULL;
}

static json_t *
find_item(const json_t *list, const char *key, const char *value)
{
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (g_strcmp0(mca_json_get_string(item, key), value) == 0)
            return item;
    return NULL;
}

static GPtrArray *
read_conditions(const json_t *list)
{
    GPtrArray *conditions = mca_conditions_new();
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        const char *type = mca_json_get_string(item, "type");
        int status = mca_names_find(mca_truth_names, mca_json_get_string(item, "status"));
        if (type != NULL && status >= 0)
            mca_conditions_add(conditions, type, status, mca_json_get_string(item, "reason"),
                               mca_json_get_string(item, "message"));
    }
    return conditions;
}

static json_t *
make_conditions(const McaConfigNodeReport *report, const json_t *status, const char *now)
{
    json_t *old = mca_json_get(status, "conditions");
    json_t *list = json_is_array(old) ? json_deep_copy(old) : json_array();
    g_autoptr(GPtrArray) present = read_conditions(list);
    g_autoptr(GPtrArray) edits = mca_conditions_decide(
        report->standing, &(McaConditionFacts){present, mca_json_get_string(status, "configVersion.desired"),
                                               report->image_gate, report->pinned_sets});

    MCA_FOREACH (const McaCondition, edit, edits) {
        json_t *item = find_item(list, "type", edit->type);
        if (item == NULL && json_array_size(list) >= MAX_CONDITIONS)
            continue;
        if (item == NULL) {
            item = json_pack("{s:s}", "type", edit->type);
            json_array_append_new(list, item);
        }
        if (g_strcmp0(mca_json_get_string(item, "status"), mca_truth_names[edit->status]) != 0)
            json_object_set_new(item, "lastTransitionTime", json_string(now));
        json_object_update_new(item, json_pack("{s:s, s:s, s:s}", "status", mca_truth_names[edit->status],
                                               "reason", edit->reason, "message", edit->message));
    }
    return list;
}

/* Returns FALSE if the generation would go down, as when a set was deleted and made again. */
static gboolean
put_generation(json_t *item, const json_t *old, const char *key, gint64 generation)
{
    if (generation <= 0)
        return TRUE;
    json_object_set_new(item, key, json_integer(MIN(generation, G_MAXINT32)));
    return generation >= json_integer_value(json_object_get(old, key));
}

/* Takes @list. */
static json_t *
null_if_empty(json_t *list)
{
    if (json_array_size(list) > 0)
        return list;
    json_decref(list);
    return json_null();
}

/* An entry whose generations start anew is left out of one write, after which the schema takes it. */
static json_t *
make_pinned_sets(const GPtrArray *statuses, const json_t *present)
{
    json_t *list = json_array();

    MCA_FOREACH (const McaPinnedSetStatus, set, statuses) {
        const char *name = as_name(set->name);
        const json_t *old = find_item(present, "name", name);
        gint64 desired = set->desired_generation;
        g_autoptr(json_t) item = json_pack("{s:s}", "name", name);
        g_autofree char *error =
            mca_text_abridge(set->error != NULL ? set->error : "", MCA_MAX_MESSAGE_BYTES);

        if (MIN(set->failed_generation, desired) > 0)
            json_object_set_new(item, "lastFailedGenerationError", json_string(error));
        if (json_array_size(list) < MAX_PINNED_SETS && find_item(list, "name", name) == NULL &&
            put_generation(item, old, "desiredGeneration", desired) &&
            put_generation(item, old, "currentGeneration", MIN(set->current_generation, desired)) &&
            put_generation(item, old, "lastFailedGeneration", MIN(set->failed_generation, desired)))
            json_array_append(list, item);
    }
    return null_if_empty(list);
}

static json_t *
make_differences(const GPtrArray *differences)
{
    json_t *list = json_array();

    MCA_FOREACH (const McaStorageDifference, difference, differences) {
        if (json_array_size(list) == MAX_DIFFERENCES || mca_text_is_empty(difference->diff) ||
            !matches("\\Aspec\\.[][A-Za-z0-9.]{0,65}\\z", difference->field_path) ||
            find_item(list, "fieldPath", difference->field_path) != NULL)
            continue;
        g_autofree char *diff = g_utf8_make_valid(difference->diff, -1);
        if (g_utf8_strlen(diff, -1) > MAX_DIFF_CHARACTERS)
            *g_utf8_offset_to_pointer(diff, MAX_DIFF_CHARACTERS) = '\0';
        json_array_append_new(list,
                              json_pack("{s:s, s:s}", "fieldPath", difference->field_path, "diff", diff));
    }
    return null_if_empty(list);
}

static json_t *
make_images(const McaStanding *standing)
{
    const char *current = as_image(standing->current_layered_image);
    const char *desired = as_image(standing->desired_layered_image);

    if (current == NULL && desired == NULL)
        return json_null();
    return json_pack("{s:s?, s:s?}", "currentImage", current, "desiredImage", desired);
}

json_t *
mca_config_node_to_status_patch(const McaConfigNodeReport *report, const json_t *object, const char *now)
{
    const McaStanding *standing = report->standing;
    const json_t *present = mca_json_get(object, "status");
    json_int_t generation = json_integer_value(mca_json_get(object, "metadata.generation"));
    g_autoptr(json_t) status = json_object();

    put(status, present, "conditions", make_conditions(report, present, now));
    put(status, present, "configVersion",
        json_pack("{s:s, s:s}", "current", as_name(standing->current_config), "desired",
                  as_name(standing->desired_config)));
    if (report->image_gate)
        put(status, present, "configImage", make_images(standing));
    if (report->pinned_sets != NULL)
        put(status, present, "pinnedImageSets",
            make_pinned_sets(report->pinned_sets, mca_json_get(present, "pinnedImageSets")));
    if (report->storage_differences != NULL)
        put(status, present, "irreconcilableChanges", make_differences(report->storage_differences));

    /* machine-config-daemon leaves it one too high, and it may never go down. */
    if (generation > json_integer_value(mca_json_get(present, "observedGeneration")))
        json_object_set_new(status, "observedGeneration", json_integer(generation));

    if (json_object_size(status) == 0)
        return NULL;
    return json_pack("{s:{s:s?}, s:O}", "metadata", "resourceVersion",
                     mca_json_get_string(object, "metadata.resourceVersion"), "status", status);
}
