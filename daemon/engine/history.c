#include "daemon/engine/history.h"

#include "common/paths.h"
#include "daemon/host/state-dir.h"

#define FORMAT_VERSION 1
#define MAX_UPDATES 100
#define FILE_NAME "history.json"
#define FILE_PATH MCA_STATE_DIR "/" FILE_NAME

/* Entries stay JSON, so that what a newer release has added to them is kept. */
static json_t *
read_entries(McaDisk *disk, gboolean *damaged, GError **error)
{
    g_autoptr(GBytes) bytes = NULL;
    if (!mca_state_dir_read(disk, FILE_NAME, &bytes, error))
        return NULL;

    g_autoptr(json_t) json = bytes != NULL ? mca_json_load(bytes, NULL) : NULL;
    json_t *format = json_object_get(json, "format");
    json_t *entries = json_object_get(json, "updates");
    if (json_is_integer(format) && json_integer_value(format) != FORMAT_VERSION)
        return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                                 FILE_PATH " is a newer release's; move it away to begin another"));

    *damaged = bytes != NULL && !json_is_array(entries);
    return json_is_array(entries) ? json_incref(entries) : json_array();
}

/* Returns whether that changed @entries. */
static gboolean
merge(json_t *entries, const McaUpdateRecord *record)
{
    size_t i;
    json_t *entry;

    json_array_foreach (entries, i, entry) {
        if (g_strcmp0(mca_json_get_string(entry, "id"), record->id) != 0)
            continue;
        return json_integer_value(json_object_get(entry, "tries")) < record->tries &&
               json_array_set_new(entries, i, mca_update_record_to_json(record)) == 0;
    }

    json_array_append_new(entries, mca_update_record_to_json(record));
    while (json_array_size(entries) > MAX_UPDATES)
        json_array_remove(entries, 0);
    return TRUE;
}

gboolean
mca_history_add(McaDisk *disk, const McaUpdateRecord *record, GError **error)
{
    gboolean damaged;
    g_autoptr(json_t) entries = read_entries(disk, &damaged, error);
    if (entries == NULL || !merge(entries, record))
        return entries != NULL;
    if (damaged)
        g_warning(FILE_PATH " is damaged, so the history begins anew");

    g_autoptr(json_t) json = json_pack("{s:i, s:O}", "format", FORMAT_VERSION, "updates", entries);
    g_autoptr(GBytes) bytes = mca_json_dump(json, JSON_COMPACT);
    return mca_state_dir_write(disk, FILE_NAME, bytes, 0644, error);
}

GPtrArray *
mca_history_load(McaDisk *disk, const McaState *state, McaFindings *findings)
{
    GPtrArray *records = g_ptr_array_new_with_free_func((GDestroyNotify)mca_update_record_free);
    g_autoptr(GError) error = NULL;
    gboolean damaged = FALSE;
    g_autoptr(json_t) entries = read_entries(disk, &damaged, &error);
    size_t i;
    json_t *entry;

    if (entries == NULL) {
        mca_findings_warn(findings, "earlier updates are not shown: %s", error->message);
        entries = json_array();
    }
    if (damaged)
        mca_findings_warn(findings, "earlier updates are not shown: " FILE_PATH " is damaged");
    if (state != NULL && state->last_update != NULL)
        merge(entries, state->last_update);

    json_array_foreach (entries, i, entry) {
        McaUpdateRecord *record = mca_update_record_from_json(entry);
        if (record != NULL)
            g_ptr_array_add(records, record);
    }
    return records;
}
