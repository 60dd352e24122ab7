#include "common/update/ledger.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/error.h"
#include "common/paths.h"

#define FORMAT_VERSION 1

static const char *const original_names[] = {"default", "deleted", "saved", "directory", NULL};

static void
record_free(gpointer data)
{
    McaRecord *record = data;
    g_free(record->name);
    g_free(record->fingerprint);
    g_free(record->saved_at);
    g_free(record);
}

McaLedger *
mca_ledger_new(void)
{
    McaLedger *ledger = g_new0(McaLedger, 1);
    ledger->records = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, record_free);
    ledger->passwords = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    ledger->kargs = g_new0(char *, 1);
    return ledger;
}

void
mca_ledger_free(McaLedger *ledger)
{
    g_free(ledger->config);
    g_hash_table_unref(ledger->records);
    g_hash_table_unref(ledger->passwords);
    g_strfreev(ledger->kargs);
    g_free(ledger);
}

McaRecord *
mca_ledger_add(McaLedger *ledger, const char *path, McaKind kind, const char *name)
{
    McaRecord *record = g_new0(McaRecord, 1);
    record->kind = kind;
    record->name = g_strdup(name);
    g_hash_table_insert(ledger->records, g_strdup(path), record);
    return record;
}

static gboolean
parse_record(McaLedger *ledger, const char *path, const json_t *json)
{
    int kind = mca_names_find(mca_kind_names, mca_json_get_string(json, "kind"));
    int original = mca_names_find(original_names, mca_json_get_string(json, "original"));
    const char *name = mca_json_get_string(json, "name");
    const char *saved_at = mca_json_get_string(json, "savedAt");
    if (!mca_path_is_clean(path) || kind < 0 || original < 0 ||
        (original == MCA_ORIGINAL_SAVED) != (saved_at != NULL) ||
        (saved_at != NULL && (saved_at[0] != '/' || strstr(saved_at, "/../") != NULL)))
        return FALSE;

    McaRecord *record = mca_ledger_add(ledger, path, kind, name != NULL ? name : path);
    record->fingerprint = g_strdup(mca_json_get_string(json, "fingerprint"));
    record->emptied = json_is_true(json_object_get(json, "emptied"));
    record->original = original;
    record->saved_at = g_strdup(saved_at);
    record->mode = json_integer_value(json_object_get(json, "mode"));
    record->uid = json_integer_value(json_object_get(json, "uid"));
    record->gid = json_integer_value(json_object_get(json, "gid"));
    return TRUE;
}

McaLedger *
mca_ledger_parse(GBytes *bytes, GError **error)
{
    g_autoptr(json_t) json = mca_json_load(bytes, error);
    if (json == NULL)
        return mca_null(mca_classify_error(error, MCA_ERROR_STATE_UNREADABLE));
    if (json_integer_value(json_object_get(json, "format")) != FORMAT_VERSION)
        return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                                 "not format %d, so a newer release wrote it", FORMAT_VERSION));

    g_autoptr(McaLedger) ledger = mca_ledger_new();
    const char *key;
    json_t *value;

    ledger->config = g_strdup(mca_json_get_string(json, "config"));
    g_strfreev(ledger->kargs);
    ledger->kargs = mca_json_to_strv(json_object_get(json, "kernelArguments"));
    json_object_foreach (json_object_get(json, "passwords"), key, value)
        if (json_is_string(value))
            g_hash_table_insert(ledger->passwords, g_strdup(key), g_strdup(json_string_value(value)));
    json_object_foreach (json_object_get(json, "paths"), key, value)
        if (!parse_record(ledger, key, value))
            return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE, "the record of %s is damaged", key));
    return g_steal_pointer(&ledger);
}

static json_t *
serialize_record(const char *path, const McaRecord *record)
{
    json_t *json =
        json_pack("{s:s, s:s*, s:s*, s:s, s:s*}", "kind", mca_kind_names[record->kind], "name",
                  g_str_equal(record->name, path) ? NULL : record->name, "fingerprint", record->fingerprint,
                  "original", original_names[record->original], "savedAt", record->saved_at);
    if (record->emptied)
        json_object_set_new(json, "emptied", json_true());
    if (record->original == MCA_ORIGINAL_DIRECTORY)
        json_object_update_new(json, json_pack("{s:I, s:I, s:I}", "mode", (json_int_t)record->mode, "uid",
                                               (json_int_t)record->uid, "gid", (json_int_t)record->gid));
    return json;
}

GBytes *
mca_ledger_serialize(const McaLedger *ledger)
{
    g_autoptr(json_t) paths = json_object();
    g_autoptr(json_t) passwords = json_object();
    GHashTableIter iter;
    gpointer key, value;

    g_hash_table_iter_init(&iter, ledger->records);
    while (g_hash_table_iter_next(&iter, &key, &value))
        json_object_set_new(paths, key, serialize_record(key, value));
    g_hash_table_iter_init(&iter, ledger->passwords);
    while (g_hash_table_iter_next(&iter, &key, &value))
        json_object_set_new(passwords, key, json_string(value));

    g_autoptr(json_t) json = json_pack(
        "{s:i, s:s?, s:o, s:O, s:O}", "format", FORMAT_VERSION, "config", ledger->config, "kernelArguments",
        mca_json_from_strv((const char *const *)ledger->kargs), "passwords", passwords, "paths", paths);
    return mca_json_dump(json, JSON_COMPACT | JSON_SORT_KEYS);
}
