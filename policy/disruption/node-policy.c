#include "policy/disruption/node-policy.h"

#include "common/collections.h"
#include "common/config/manifests.h"
#include "common/document/document.h"
#include "common/paths.h"
#include "policy/disruption/default-rules.h"
#include "policy/disruption/rule-reader.h"
#include "policy/plan/irreconcilable.h"

#define OVERRIDES "irreconcilableValidationOverrides"

/* The rest of the spec is the operator's business. It is listed so that only a misspelt key warns. */
static const McaField override_fields[] = {{"storage", MCA_FIELD_STRINGS}, {NULL}};
static const McaField spec_fields[] = {
    {OVERRIDES, MCA_FIELD_OBJECT, override_fields},
    {"nodeDisruptionPolicy", MCA_FIELD_OBJECT},
    {"bootImageSkewEnforcement", MCA_FIELD_OBJECT},
    {"failedRevisionLimit", MCA_FIELD_INTEGER},
    {"forceRedeploymentReason", MCA_FIELD_STRING},
    {"logLevel", MCA_FIELD_STRING},
    {"managedBootImages", MCA_FIELD_OBJECT},
    {"managementState", MCA_FIELD_STRING},
    {"observedConfig", MCA_FIELD_OBJECT},
    {"operatorLogLevel", MCA_FIELD_STRING},
    {"succeededRevisionLimit", MCA_FIELD_INTEGER},
    {"unsupportedConfigOverrides", MCA_FIELD_OBJECT},
    {NULL},
};

McaNodePolicy *
mca_node_policy_new(void)
{
    McaNodePolicy *policy = g_rc_box_new0(McaNodePolicy);
    policy->rules = mca_default_rules_new();
    policy->overridden = g_ptr_array_new();
    return policy;
}

McaNodePolicy *
mca_node_policy_ref(McaNodePolicy *policy)
{
    return g_rc_box_acquire(policy);
}

static void
clear(gpointer data)
{
    McaNodePolicy *policy = data;
    g_ptr_array_unref(policy->rules);
    g_ptr_array_unref(policy->overridden);
    json_decref(policy->manifest);
    g_free(policy->doubt);
}

void
mca_node_policy_unref(McaNodePolicy *policy)
{
    g_rc_box_release_full(policy, clear);
}

static gboolean
has_same_subject(gconstpointer a, gconstpointer b)
{
    const McaRule *first = a;
    const McaRule *second = b;
    return first->kind == second->kind && g_strcmp0(first->subject, second->subject) == 0;
}

static gboolean
costs_the_same(const McaRule *a, const McaRule *b)
{
    gboolean same = a->special == b->special && a->actions->len == b->actions->len;
    for (guint i = 0; same && i < a->actions->len; i++)
        same = mca_action_equal(a->actions->pdata[i], b->actions->pdata[i]);
    return same;
}

/* Takes @rule. In the place of the one that it replaces, so that the defaults keep their order. */
static void
put_rule(GPtrArray *rules, McaRule *rule)
{
    guint index = rules->len;
    if (g_ptr_array_find_with_equal_func(rules, rule, has_same_subject, &index))
        g_ptr_array_remove_index(rules, index);
    g_ptr_array_insert(rules, (int)index, rule);
}

/* A status has the operator's defaults mixed in, and lacks those of ours that the operator does not have. */
static void
take_status(GPtrArray *rules, GPtrArray *accepted)
{
    for (guint i = rules->len; i > 0; i--)
        if (!g_ptr_array_find_with_equal_func(accepted, rules->pdata[i - 1], has_same_subject, NULL))
            g_ptr_array_remove_index(rules, i - 1);

    while (accepted->len > 0) {
        McaRule *rule = g_ptr_array_steal_index(accepted, 0);
        MCA_FOREACH (const McaRule, known, rules)
            rule->is_default |=
                known->is_default && has_same_subject(rule, known) && costs_the_same(rule, known);
        put_rule(rules, rule);
    }
}

static void
read_overrides(McaNodePolicy *policy, json_t *object, const McaReading *reading)
{
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, reading);
    size_t i;
    json_t *item;

    json_array_foreach (mca_json_get(spec, OVERRIDES ".storage"), i, item) {
        const char *part = mca_irreconcilable_find_part(json_string_value(item));
        if (part != NULL)
            g_ptr_array_add(policy->overridden, (gpointer)part);
        else
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, item, object,
                               "spec." OVERRIDES ".storage[%zu] is unknown; write Disks, FileSystems or Raid",
                               i);
    }
}

static gboolean
is_behind(const json_t *object)
{
    return json_integer_value(mca_json_get(object, "status.observedGeneration")) <
           json_integer_value(mca_json_get(object, "metadata.generation"));
}

/* Without what changes although the policy does not. */
static json_t *
reduce(const json_t *object, gboolean with_spec, gboolean with_status)
{
    return json_pack("{s:{s:O*, s:O*}, s:{s:O*}}", "spec", "nodeDisruptionPolicy",
                     with_spec ? mca_json_get(object, MCA_RULES_IN_SPEC) : NULL, OVERRIDES,
                     mca_json_get(object, "spec." OVERRIDES), "status", "nodeDisruptionPolicyStatus",
                     with_status ? mca_json_get(object, "status.nodeDisruptionPolicyStatus") : NULL);
}

McaNodePolicy *
mca_node_policy_read(json_t *object, const McaReading *reading)
{
    McaNodePolicy *policy = mca_node_policy_new();
    if (object == NULL)
        return policy;

    gboolean has_status = mca_json_get(object, MCA_RULES_IN_STATUS) != NULL && !is_behind(object);
    if (has_status) {
        g_autoptr(GPtrArray) accepted = mca_rules_read(object, MCA_RULES_IN_STATUS, reading);
        take_status(policy->rules, accepted);
    }
    g_autoptr(GPtrArray) wanted = mca_rules_read(object, MCA_RULES_IN_SPEC, reading);
    while (wanted->len > 0)
        put_rule(policy->rules, g_ptr_array_steal_index(wanted, 0));
    read_overrides(policy, object, reading);
    policy->manifest = reduce(object, TRUE, has_status);
    return policy;
}

McaNodePolicy *
mca_node_policy_parse(GBytes *bytes, const char *file, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaPlaces) places = mca_places_new();
    g_autoptr(json_t) documents = mca_document_parse(bytes, file, places, &error);

    if (documents == NULL)
        mca_findings_add_error(findings, error);
    return mca_node_policy_read(json_array_get(documents, 0), &(McaReading){places, findings});
}

json_t *
mca_node_policy_get_accepted(const json_t *object, gboolean *behind)
{
    *behind = is_behind(object);
    return reduce(object, mca_json_get(object, MCA_RULES_IN_STATUS) == NULL, TRUE);
}

static gboolean
covers(const McaRule *rule, const McaChange *change)
{
    switch (change->kind) {
    case MCA_KIND_USER:
        return rule->kind == MCA_RULE_SSHKEY;
    case MCA_KIND_UNIT:
        return rule->kind == MCA_RULE_UNIT && g_str_equal(rule->subject, change->name);
    case MCA_KIND_DIRECTORY:
    case MCA_KIND_FILE:
    case MCA_KIND_LINK:
        return rule->kind == MCA_RULE_FILE &&
               (g_str_equal(rule->subject, "/") || mca_path_is_within(change->name, rule->subject));
    default:
        return FALSE;
    }
}

const McaRule *
mca_node_policy_find(const McaNodePolicy *policy, const McaChange *change)
{
    const McaRule *best = NULL;

    MCA_FOREACH (const McaRule, rule, policy->rules)
        if (covers(rule, change) && (best == NULL || strlen(rule->subject) > strlen(best->subject)))
            best = rule;
    return best;
}

char *
mca_rule_describe(const McaRule *rule)
{
    static const char *const lists[] = {
        [MCA_RULE_FILE] = "files", [MCA_RULE_UNIT] = "units", [MCA_RULE_SSHKEY] = "sshkey"};
    return g_strjoin(" ", lists[rule->kind], rule->subject, NULL);
}
