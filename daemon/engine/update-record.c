#include "daemon/engine/update-record.h"

#include "common/collections.h"
#include "common/text.h"
#include "daemon/engine/encoding.h"

#define MAX_CHANGES 20
#define MAX_PROBLEMS 3
#define MAX_TEXT_BYTES 256
#define MAX_OUTAGE_MS (G_GINT64_CONSTANT(1) << 53) /* far from overflowing in a sum */

const char *const mca_cause_names[] = {"unknown", "config", "tag",      "drift",
                                       "force",   "retry",  "rollback", NULL};
const char *const mca_result_names[] = {"unknown", "verified", "rolledBack", "failed", "superseded", NULL};

McaUpdateRecord *
mca_update_record_new(void)
{
    McaUpdateRecord *record = g_new(McaUpdateRecord, 1);
    *record = (McaUpdateRecord){g_uuid_string_random(), .tries = 1, .changes = mca_changes_new(),
                                .findings = mca_findings_new()};
    return record;
}

static void
clear_side(McaUpdateSide *side)
{
    g_free(side->config);
    g_free(side->image);
    g_free(side->stream);
}

void
mca_update_record_free(McaUpdateRecord *record)
{
    g_free(record->id);
    g_free(record->target_key);
    g_free(record->revision);
    clear_side(&record->from);
    clear_side(&record->to);
    g_ptr_array_unref(record->changes);
    mca_findings_free(record->findings);
    g_free(record);
}

void
mca_update_record_set_work(McaUpdateRecord *record, const GPtrArray *changes, const GPtrArray *actions)
{
    record->change_count = changes->len;
    g_ptr_array_set_size(record->changes, 0);
    for (guint i = 0; i < MIN(changes->len, MAX_CHANGES); i++) {
        const McaChange *change = changes->pdata[i];
        g_autofree char *name = mca_text_abridge(change->name, MAX_TEXT_BYTES);
        g_autofree char *detail =
            change->detail != NULL ? mca_text_abridge(change->detail, MAX_TEXT_BYTES) : NULL;
        mca_changes_add(record->changes, change->kind, change->verb, name, detail);
    }

    record->disruption = 0;
    MCA_FOREACH (const McaAction, action, actions)
        record->disruption |= 1U << action->type;
}

void
mca_update_record_set_problems(McaUpdateRecord *record, const McaFindings *findings)
{
    for (guint i = 0; i < MIN(findings->problems->len, MAX_PROBLEMS); i++)
        mca_findings_add_error(record->findings, findings->problems->pdata[i]);
}

char *
mca_update_record_describe(const McaUpdateRecord *record)
{
    GString *text = g_string_new(record->result == MCA_RESULT_ROLLED_BACK ? "rolled back"
                                                                          : mca_result_names[record->result]);
    gint64 outage_s = (record->outage_ms + 500) / 1000;

    if (record->tries > 1)
        g_string_append_printf(text, " %u times", record->tries);
    g_string_append_printf(text, ", %u change%s", record->change_count, record->change_count == 1 ? "" : "s");
    if (record->outage_ms == 0)
        g_string_append(text, ", no outage");
    else if (outage_s < 10)
        g_string_append_printf(text, ", outage %.1f s", (double)record->outage_ms / 1000);
    else if (outage_s < 120)
        g_string_append_printf(text, ", outage %d s", (int)outage_s);
    else
        g_string_append_printf(text, ", outage %" G_GINT64_FORMAT " min %d s", outage_s / 60,
                               (int)(outage_s % 60));
    return g_string_free(text, FALSE);
}

static json_t *
encode_time(gint64 seconds)
{
    g_autoptr(GDateTime) time = seconds != 0 ? g_date_time_new_from_unix_utc(seconds) : NULL;
    g_autofree char *text = time != NULL ? g_date_time_format_iso8601(time) : NULL;
    return mca_encode_text(text);
}

static json_t *
encode_side(const McaUpdateSide *side)
{
    return json_pack("{s:o, s:o, s:o}", "config", mca_encode_text(side->config), "image",
                     mca_encode_text(side->image), "stream", mca_encode_text(side->stream));
}

json_t *
mca_update_record_to_json(const McaUpdateRecord *record)
{
    if (record == NULL)
        return json_null();

    json_t *changes = mca_encode_changes(record->changes, MAX_CHANGES);
    json_t *problems = mca_encode_problems(record->findings);
    json_t *disruption = json_array();
    for (guint type = 0; mca_action_names[type] != NULL; type++)
        if ((record->disruption & 1U << type) != 0)
            json_array_append_new(disruption, json_string(mca_action_names[type]));

    json_t *json = json_pack("{s:s, s:o, s:o, s:s, s:s, s:o, s:o, s:o}", "id", record->id, "began",
                             encode_time(record->began), "ended", encode_time(record->ended), "cause",
                             mca_cause_names[record->cause], "result", mca_result_names[record->result],
                             "sourceRevision", mca_encode_text(record->revision), "from",
                             encode_side(&record->from), "to", encode_side(&record->to));
    json_object_update_new(json, json_pack("{s:i, s:o, s:o, s:I, s:i, s:i, s:o, s:o}", "changeCount",
                                           (int)record->change_count, "changes", changes, "disruption",
                                           disruption, "outageMs", (json_int_t)record->outage_ms, "reboots",
                                           (int)record->reboots, "tries", (int)record->tries, "problems",
                                           problems, "targetKey", mca_encode_text(record->target_key)));
    return json;
}

static gint64
decode_time(const json_t *json, const char *key)
{
    const char *text = mca_json_get_string(json, key);
    g_autoptr(GDateTime) time = text != NULL ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return time != NULL ? g_date_time_to_unix(time) : 0;
}

static gint64
decode_count(const json_t *json, const char *key, gint64 limit)
{
    gint64 value = json_integer_value(json_object_get(json, key));
    return CLAMP(value, 0, limit);
}

static int
decode_name(const json_t *json, const char *key, const char *const *names)
{
    int index = mca_names_find(names, mca_json_get_string(json, key));
    return MAX(index, 0);
}

static McaUpdateSide
decode_side(const json_t *json)
{
    return (McaUpdateSide){g_strdup(mca_json_get_string(json, "config")),
                           g_strdup(mca_json_get_string(json, "image")),
                           g_strdup(mca_json_get_string(json, "stream"))};
}

static void
decode_lists(McaUpdateRecord *record, const json_t *json)
{
    size_t i;
    json_t *item;

    mca_decode_changes(json_object_get(json, "changes"), record->changes);
    mca_decode_problems(json_object_get(json, "problems"), record->findings);
    json_array_foreach (json_object_get(json, "disruption"), i, item) {
        int type = mca_names_find(mca_action_names, json_string_value(item));
        record->disruption |= type >= 0 ? 1U << type : 0;
    }
}

McaUpdateRecord *
mca_update_record_from_json(const json_t *json)
{
    if (mca_json_get_string(json, "id") == NULL)
        return NULL;

    McaUpdateRecord *record = g_new(McaUpdateRecord, 1);
    *record = (McaUpdateRecord){
        .id = g_strdup(mca_json_get_string(json, "id")),
        .target_key = g_strdup(mca_json_get_string(json, "targetKey")),
        .cause = decode_name(json, "cause", mca_cause_names),
        .result = decode_name(json, "result", mca_result_names),
        .revision = g_strdup(mca_json_get_string(json, "sourceRevision")),
        .from = decode_side(json_object_get(json, "from")),
        .to = decode_side(json_object_get(json, "to")),
        .began = decode_time(json, "began"),
        .ended = decode_time(json, "ended"),
        .outage_ms = decode_count(json, "outageMs", MAX_OUTAGE_MS),
        .reboots = decode_count(json, "reboots", G_MAXINT / 2),
        .tries = decode_count(json, "tries", G_MAXINT / 2),
        .change_count = decode_count(json, "changeCount", G_MAXINT),
        .changes = mca_changes_new(),
        .findings = mca_findings_new(),
    };
    decode_lists(record, json);
    return record;
}
