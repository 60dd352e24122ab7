#include "daemon/engine/encoding.h"

#include "common/collections.h"

json_t *
mca_encode_text(const char *text)
{
    g_autofree char *valid = text != NULL ? g_utf8_make_valid(text, -1) : NULL;
    return valid != NULL ? json_string(valid) : json_null();
}

json_t *
mca_encode_changes(const GPtrArray *changes, guint limit)
{
    json_t *list = json_array();

    MCA_FOREACH (const McaChange, change, changes)
        if (json_array_size(list) < limit)
            json_array_append_new(
                list, json_pack("{s:s, s:s, s:o, s:o}", "kind", mca_kind_names[change->kind], "action",
                                mca_verb_names[change->verb], "name", mca_encode_text(change->name), "detail",
                                mca_encode_text(change->detail)));
    return list;
}

void
mca_decode_changes(const json_t *list, GPtrArray *changes)
{
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        int kind = mca_names_find(mca_kind_names, mca_json_get_string(item, "kind"));
        int verb = mca_names_find(mca_verb_names, mca_json_get_string(item, "action"));
        const char *name = mca_json_get_string(item, "name");
        if (kind >= 0 && verb >= 0 && name != NULL)
            mca_changes_add(changes, kind, verb, name, mca_json_get_string(item, "detail"));
    }
}

json_t *
mca_encode_problems(const McaFindings *findings)
{
    json_t *list = json_array();

    MCA_FOREACH (const GError, problem, findings->problems)
        json_array_append_new(
            list, json_pack("{s:s, s:s}", "code", mca_error_name(problem), "message", problem->message));
    return list;
}

void
mca_decode_problems(const json_t *list, McaFindings *findings)
{
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (mca_json_get_string(item, "message") != NULL)
            mca_findings_refuse(findings, mca_error_from_name(mca_json_get_string(item, "code")), "%s",
                                mca_json_get_string(item, "message"));
}

json_t *
mca_encode_warnings(const McaFindings *findings)
{
    json_t *list = json_array();

    MCA_FOREACH (const char, warning, findings->warnings)
        json_array_append_new(list, json_string(warning));
    return list;
}
