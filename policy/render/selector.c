#include "policy/render/selector.h"

static const McaField expression_fields[] = {
    {"key", MCA_FIELD_STRING},
    {"operator", MCA_FIELD_STRING},
    {"values", MCA_FIELD_STRINGS},
    {NULL},
};

static const McaField selector_fields[] = {
    {"matchLabels", MCA_FIELD_OBJECT},
    {"matchExpressions", MCA_FIELD_OBJECTS, expression_fields},
    {NULL},
};

static gboolean
is_complete(const json_t *expression)
{
    static const char *const verbs[] = {"In", "NotIn", "Exists", "DoesNotExist", NULL};
    const char *verb = mca_json_get_string(expression, "operator");
    return mca_json_get_string(expression, "key") != NULL && verb != NULL && g_strv_contains(verbs, verb);
}

/* Kubernetes refuses these. NotIn with no values would select everything. */
static void
check_expression(const json_t *expression, const char *path, const McaReading *reading)
{
    const char *verb = mca_json_get_string(expression, "operator");
    gboolean has_values = json_object_get(expression, "values") != NULL;

    if (!is_complete(expression))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, expression, NULL,
                           "an expression of %s is incomplete; give it a key, and the operator In, NotIn, "
                           "Exists or DoesNotExist",
                           path);
    else if (has_values != g_str_has_suffix(verb, "In"))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, expression, NULL,
                           "an expression of %s has the operator %s, which %s", path, verb,
                           has_values ? "takes no values; remove them" : "needs values; list them");
}

json_t *
mca_selector_read(const json_t *object, const char *path, const McaReading *reading)
{
    json_t *given = mca_json_get(object, path);
    json_t *selector = mca_schema_filter(selector_fields, 0, given, path, reading);
    const char *key;
    size_t i;
    json_t *value;

    if (given != NULL && !json_is_object(given))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, given, object,
                           "%s is %s; write matchLabels or matchExpressions below it", path,
                           mca_json_describe_type(json_typeof(given)));
    json_array_foreach (json_object_get(selector, "matchExpressions"), i, value)
        check_expression(value, path, reading);
    json_object_foreach (json_object_get(selector, "matchLabels"), key, value)
        if (!json_is_string(value) && !json_is_null(value))
            mca_reading_warn(
                reading, value, given,
                "%s.matchLabels: %s is %s, which matches no label of a cluster; put it in quotes", path, key,
                mca_json_describe_type(json_typeof(value)));
    return selector;
}

/* In YAML, a label with nothing after its colon is null. Kubernetes reads that as empty. */
static const char *
get_text(const json_t *value)
{
    return json_is_null(value) ? "" : json_string_value(value);
}

static gboolean
expression_holds(const json_t *expression, const json_t *labels)
{
    if (!is_complete(expression))
        return FALSE;

    const char *verb = mca_json_get_string(expression, "operator");
    const char *value = get_text(json_object_get(labels, mca_json_get_string(expression, "key")));
    g_auto(GStrv) values = mca_json_to_strv(json_object_get(expression, "values"));

    if (g_str_has_suffix(verb, "In"))
        return (value != NULL && g_strv_contains((const char *const *)values, value)) ==
               g_str_equal(verb, "In");
    return (value != NULL) == g_str_equal(verb, "Exists");
}

static gboolean
values_agree(const json_t *a, const json_t *b)
{
    return json_equal(a, b) || (g_strcmp0(get_text(a), "") == 0 && g_strcmp0(get_text(b), "") == 0);
}

gboolean
mca_selector_matches(const json_t *selector, const json_t *labels)
{
    gboolean matches = json_object_size(selector) > 0;
    const char *key;
    size_t i;
    json_t *value;

    json_object_foreach (json_object_get(selector, "matchLabels"), key, value)
        matches &= values_agree(value, json_object_get(labels, key));
    json_array_foreach (json_object_get(selector, "matchExpressions"), i, value)
        matches &= expression_holds(value, labels);
    return matches;
}
