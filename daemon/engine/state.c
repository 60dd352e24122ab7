#include "daemon/engine/state.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "daemon/engine/encoding.h"
#include "policy/report/side-work.h"

#define FORMAT_VERSION 1
#define MAX_STORED_CHANGES 200

/* The engine's own strings, by their keys in the stored form. */
static const struct {
    const char *key;
    glong offset;
} strings[] = {
    {"targetKey", G_STRUCT_OFFSET(McaState, target_key)},
    {"sourceRevision", G_STRUCT_OFFSET(McaState, source_revision)},
    {"osKey", G_STRUCT_OFFSET(McaState, os_key)},
    {"bootId", G_STRUCT_OFFSET(McaState, boot_id)},
    {"deployment", G_STRUCT_OFFSET(McaState, deployment)},
    {"previousDeployment", G_STRUCT_OFFSET(McaState, previous_deployment)},
    {"osBackend", G_STRUCT_OFFSET(McaState, backend)},
    {"finalizeError", G_STRUCT_OFFSET(McaState, finalize_error)},
    {"liveCandidate", G_STRUCT_OFFSET(McaState, live_candidate)},
    {"liveDeployment", G_STRUCT_OFFSET(McaState, live_deployment)},
    {"trialBootId", G_STRUCT_OFFSET(McaState, trial_boot_id)},
    {"rollbackFrom", G_STRUCT_OFFSET(McaState, rollback_from)},
    {"heldKey", G_STRUCT_OFFSET(McaState, held_key)},
    {"leftKey", G_STRUCT_OFFSET(McaState, left_key)},
    {"heldOsKey", G_STRUCT_OFFSET(McaState, held_os_key)},
    {"heldReason", G_STRUCT_OFFSET(McaState, held_reason)},
};

McaState *
mca_state_new(void)
{
    McaState *state = g_new0(McaState, 1);
    state->findings = mca_findings_new();
    state->changes = mca_changes_new();
    state->actions = mca_actions_new();
    state->tags = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    state->previous_kargs = g_new0(char *, 1);
    return state;
}

McaState *
mca_state_new_failed(const GError *error)
{
    McaState *state = mca_state_new();
    mca_findings_add_error(state->findings, error);
    return state;
}

void
mca_state_set_work(McaState *state, GPtrArray *changes, GPtrArray *actions)
{
    g_ptr_array_ref(changes);
    g_ptr_array_ref(actions);
    g_ptr_array_unref(state->changes);
    g_ptr_array_unref(state->actions);
    state->changes = changes;
    state->actions = actions;
}

void
mca_identity_set(McaIdentity *identity, const McaIdentity *value)
{
    mca_string_set(&identity->config, value->config);
    mca_string_set(&identity->image, value->image);
    mca_string_set(&identity->stream, value->stream);
    mca_string_set(&identity->layered_image, value->layered_image);
}

void
mca_milestone_free(McaMilestone *milestone)
{
    mca_identity_set(&milestone->identity, &(McaIdentity){0});
    g_free(milestone->image_digest);
    g_free(milestone->extensions_image);
    g_free(milestone->extensions_digest);
    g_free(milestone->deployment);
    g_free(milestone);
}

void
mca_state_free(McaState *state)
{
    mca_identity_set(&state->current, &(McaIdentity){0});
    mca_identity_set(&state->desired, &(McaIdentity){0});
    mca_findings_free(state->findings);
    g_ptr_array_unref(state->changes);
    g_ptr_array_unref(state->actions);
    g_clear_pointer(&state->leaving, mca_milestone_free);
    g_clear_pointer(&state->previous, mca_milestone_free);
    g_clear_pointer(&state->update, mca_update_record_free);
    g_clear_pointer(&state->last_update, mca_update_record_free);
    g_strfreev(state->excused);
    g_free(state->waiting_for);
    g_free(state->pull.image);
    g_clear_pointer(&state->storage_differences, g_ptr_array_unref);
    g_hash_table_unref(state->tags);
    g_strfreev(state->previous_kargs);
    for (gsize i = 0; i < G_N_ELEMENTS(strings); i++)
        g_free(G_STRUCT_MEMBER(char *, state, strings[i].offset));
    g_free(state);
}

const char *
mca_state_get_name(const McaState *state)
{
    MCA_FOREACH (const GError, problem, state->findings->problems)
        if (mca_error_is_irreconcilable(problem))
            return "Unreconcilable";
    if (!mca_findings_ok(state->findings))
        return "Degraded";
    return state->phase == MCA_PHASE_IDLE && state->waiting_for == NULL ? "Done" : "Working";
}

char *
mca_state_get_reason(const McaState *state)
{
    GString *reason = g_string_new(NULL);
    MCA_FOREACH (const GError, problem, state->findings->problems)
        g_string_append_printf(reason, "%s%s: %s", reason->len > 0 ? " | " : "", mca_error_name(problem),
                               problem->message);
    return g_string_free(reason, reason->len == 0);
}

static json_t *
encode_identity(const McaIdentity *identity)
{
    return json_pack("{s:o, s:o, s:o, s:o}", "config", mca_encode_text(identity->config), "image",
                     mca_encode_text(identity->image), "stream", mca_encode_text(identity->stream),
                     "layeredImage", mca_encode_text(identity->layered_image));
}

static json_t *
encode_milestone(const McaMilestone *milestone)
{
    if (milestone == NULL)
        return json_null();

    json_t *json = encode_identity(&milestone->identity);
    json_object_update_new(json, json_pack("{s:o, s:o, s:o, s:o}", "imageDigest",
                                           mca_encode_text(milestone->image_digest), "extensionsImage",
                                           mca_encode_text(milestone->extensions_image), "extensionsDigest",
                                           mca_encode_text(milestone->extensions_digest), "deployment",
                                           mca_encode_text(milestone->deployment)));
    return json;
}

static json_t *
encode_pull(const McaPull *pull)
{
    if (pull->image == NULL)
        return json_null();
    return json_pack("{s:o, s:I, s:I}", "image", mca_encode_text(pull->image), "doneBytes",
                     (json_int_t)pull->done_bytes, "totalBytes", (json_int_t)pull->total_bytes);
}

static json_t *
encode_tags(GHashTable *tags)
{
    g_autoptr(GPtrArray) references = mca_table_sorted_keys(tags);
    json_t *object = json_object();

    MCA_FOREACH (const char, reference, references)
        json_object_set_new(object, reference, mca_encode_text(g_hash_table_lookup(tags, reference)));
    return object;
}

static json_t *
encode_differences(const GPtrArray *differences)
{
    if (differences == NULL)
        return json_null();

    json_t *list = json_array();
    MCA_FOREACH (const McaStorageDifference, each, differences)
        json_array_append_new(list,
                              json_pack("{s:s, s:s}", "fieldPath", each->field_path, "diff", each->diff));
    return list;
}

json_t *
mca_state_to_report(const McaState *state, guint max_changes)
{
    json_t *changes = mca_encode_changes(state->changes, max_changes);
    json_t *disruption = json_array();
    json_t *actions = json_array();
    json_t *problems = mca_encode_problems(state->findings);
    json_t *warnings = mca_encode_warnings(state->findings);

    for (McaActionType type = 0; mca_action_names[type] != NULL; type++)
        if (mca_actions_have(state->actions, type))
            json_array_append_new(disruption, json_string(mca_action_names[type]));
    MCA_FOREACH (const McaAction, action, state->actions)
        json_array_append_new(
            actions, json_pack("{s:s, s:s?, s:o, s:o, s:b}", "type", mca_action_names[action->type],
                               "service", action->service, "cause", mca_encode_text(action->cause), "rule",
                               mca_encode_text(action->rule), "default", action->by_default));

    json_t *report =
        json_pack("{s:s, s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "state", mca_state_get_name(state),
                  "phase", mca_phase_names[state->phase], "current", encode_identity(&state->current),
                  "desired", encode_identity(&state->desired), "changes", changes, "disruption", disruption,
                  "actions", actions, "problems", problems, "warnings", warnings);
    json_object_set_new(report, "sourceRevision", mca_encode_text(state->source_revision));
    json_object_set_new(report, "previous", encode_milestone(state->previous));
    json_object_set_new(report, "pull", encode_pull(&state->pull));
    json_object_set_new(report, "tags", encode_tags(state->tags));
    json_object_set_new(report, "waitingFor", mca_encode_text(state->waiting_for));
    mca_wait_encode(&state->wait, report);
    json_object_set_new(report, "irreconcilableChanges", encode_differences(state->storage_differences));
    return report;
}

GBytes *
mca_state_serialize(const McaState *state)
{
    g_autoptr(json_t) json = mca_state_to_report(state, MAX_STORED_CHANGES);
    json_t *kargs = json_array();
    for (GStrv argument = state->previous_kargs; *argument != NULL; argument++)
        json_array_append_new(kargs, mca_encode_text(*argument));

    json_object_update_new(json, json_pack("{s:i, s:i, s:b, s:b, s:b, s:o}", "format", FORMAT_VERSION,
                                           "reboots", (int)state->reboots, "drain", state->drain, "activated",
                                           state->activated, "goingDown", state->going_down,
                                           "previousKernelArguments", kargs));
    json_object_update_new(
        json, json_pack("{s:o, s:b, s:i, s:I, s:o, s:b, s:i}", "excused",
                        state->excused != NULL ? mca_json_from_strv((const char *const *)state->excused)
                                               : json_null(),
                        "controlPlane", state->control_plane, "trialBoots", (int)state->trial_boots,
                        "healthDeadline", (json_int_t)state->health_deadline_us, "leaving",
                        encode_milestone(state->leaving), "skipDrain", state->skip_drain, "chores",
                        (int)state->chores));
    json_object_set_new(json, "actionTries", json_integer(state->action_tries));
    json_object_set_new(json, "totals", mca_totals_to_json(&state->totals));
    json_object_set_new(json, "update", mca_update_record_to_json(state->update));
    json_object_set_new(json, "lastUpdate", mca_update_record_to_json(state->last_update));
    for (gsize i = 0; i < G_N_ELEMENTS(strings); i++)
        json_object_set_new(json, strings[i].key,
                            mca_encode_text(G_STRUCT_MEMBER(char *, state, strings[i].offset)));
    return mca_json_dump(json, JSON_COMPACT);
}

static void
decode_identity(McaIdentity *identity, const json_t *json)
{
    identity->config = g_strdup(mca_json_get_string(json, "config"));
    identity->image = g_strdup(mca_json_get_string(json, "image"));
    identity->stream = g_strdup(mca_json_get_string(json, "stream"));
    identity->layered_image = g_strdup(mca_json_get_string(json, "layeredImage"));
}

static McaMilestone *
decode_milestone(const json_t *json)
{
    if (!json_is_object(json))
        return NULL;

    McaMilestone *milestone = g_new0(McaMilestone, 1);
    decode_identity(&milestone->identity, json);
    milestone->image_digest = g_strdup(mca_json_get_string(json, "imageDigest"));
    milestone->extensions_image = g_strdup(mca_json_get_string(json, "extensionsImage"));
    milestone->extensions_digest = g_strdup(mca_json_get_string(json, "extensionsDigest"));
    milestone->deployment = g_strdup(mca_json_get_string(json, "deployment"));
    return milestone;
}

static GPtrArray *
decode_differences(const json_t *list)
{
    GPtrArray *differences = json_is_array(list) ? mca_storage_differences_new() : NULL;
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (mca_json_get_string(item, "fieldPath") != NULL && mca_json_get_string(item, "diff") != NULL)
            mca_storage_differences_add(differences, mca_json_get_string(item, "fieldPath"),
                                        mca_json_get_string(item, "diff"));
    return differences;
}

static void
decode_trial(McaState *state, const json_t *json)
{
    if (mca_json_get(json, "excused") != NULL)
        state->excused = mca_json_to_strv(json_object_get(json, "excused"));
    state->control_plane = json_is_true(json_object_get(json, "controlPlane"));
    state->waiting_for = g_strdup(mca_json_get_string(json, "waitingFor"));
    state->trial_boots = json_integer_value(json_object_get(json, "trialBoots"));
    state->health_deadline_us = json_integer_value(json_object_get(json, "healthDeadline"));
    state->leaving = decode_milestone(json_object_get(json, "leaving"));
    state->previous = decode_milestone(json_object_get(json, "previous"));
    state->chores = json_integer_value(json_object_get(json, "chores"));
    state->skip_drain = json_is_true(json_object_get(json, "skipDrain"));
}

/* An item that a newer release named is passed over. */
static void
decode_lists(McaState *state, const json_t *json)
{
    size_t i;
    json_t *item;

    mca_decode_changes(json_object_get(json, "changes"), state->changes);
    json_array_foreach (json_object_get(json, "actions"), i, item) {
        int type = mca_names_find(mca_action_names, mca_json_get_string(item, "type"));
        const char *service = mca_json_get_string(item, "service");
        if (type >= 0 && mca_json_get_string(item, "cause") != NULL &&
            (service != NULL) == (type == MCA_ACTION_RELOAD || type == MCA_ACTION_RESTART)) {
            McaAction *action =
                mca_actions_add(state->actions, type, service, mca_json_get_string(item, "cause"));
            action->rule = g_strdup(mca_json_get_string(item, "rule"));
            action->by_default = !json_is_false(json_object_get(item, "default"));
        }
    }
    mca_decode_problems(json_object_get(json, "problems"), state->findings);
    json_array_foreach (json_object_get(json, "warnings"), i, item)
        if (json_is_string(item))
            mca_findings_warn(state->findings, "%s", json_string_value(item));
}

static void
decode_images(McaState *state, const json_t *json)
{
    const char *reference;
    json_t *digest;

    state->pull = (McaPull){g_strdup(mca_json_get_string(json, "pull.image")),
                            json_integer_value(mca_json_get(json, "pull.doneBytes")),
                            json_integer_value(mca_json_get(json, "pull.totalBytes"))};
    json_object_foreach (json_object_get(json, "tags"), reference, digest)
        if (mca_image_digest_is_valid(json_string_value(digest)))
            g_hash_table_insert(state->tags, g_strdup(reference), g_strdup(json_string_value(digest)));
}

McaState *
mca_state_parse(GBytes *bytes, GError **error)
{
    g_autoptr(json_t) json = mca_json_load(bytes, error);
    if (json == NULL)
        return mca_null(mca_classify_error(error, MCA_ERROR_STATE_UNREADABLE));

    int phase = mca_names_find(mca_phase_names, mca_json_get_string(json, "phase"));
    if (json_integer_value(json_object_get(json, "format")) != FORMAT_VERSION || phase < 0)
        return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                                 "not format %d, so it is damaged or a newer release wrote it",
                                 FORMAT_VERSION));

    McaState *state = mca_state_new();
    state->phase = phase;
    decode_identity(&state->current, json_object_get(json, "current"));
    decode_identity(&state->desired, json_object_get(json, "desired"));
    decode_lists(state, json);
    decode_images(state, json);
    decode_trial(state, json);
    state->action_tries = json_integer_value(json_object_get(json, "actionTries"));
    state->storage_differences = decode_differences(json_object_get(json, "irreconcilableChanges"));
    state->totals = mca_totals_from_json(json_object_get(json, "totals"));
    state->update = mca_update_record_from_json(json_object_get(json, "update"));
    state->last_update = mca_update_record_from_json(json_object_get(json, "lastUpdate"));
    state->wait = mca_wait_decode(json);
    state->reboots = json_integer_value(json_object_get(json, "reboots"));
    state->drain = json_is_true(json_object_get(json, "drain"));
    state->activated = json_is_true(json_object_get(json, "activated"));
    state->going_down = json_is_true(json_object_get(json, "goingDown"));
    g_strfreev(state->previous_kargs);
    state->previous_kargs = mca_json_to_strv(json_object_get(json, "previousKernelArguments"));
    for (gsize i = 0; i < G_N_ELEMENTS(strings); i++)
        G_STRUCT_MEMBER(char *, state, strings[i].offset) =
            g_strdup(mca_json_get_string(json, strings[i].key));
    return state;
}
