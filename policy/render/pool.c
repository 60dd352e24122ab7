#include "policy/render/pool.h"

#include "common/machine-config.h"

#define ROLE_LABEL MCA_API_GROUP "/role"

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

static const char *
get_name(const json_t *object)
{
    return mca_json_get_string(object, "metadata.name");
}

static const char *
get_role(const json_t *config)
{
    return json_string_value(json_object_get(mca_json_get(config, "metadata.labels"), ROLE_LABEL));
}

json_t *
mca_pool_find(const McaManifests *manifests, const char *name)
{
    size_t i;
    json_t *pool;

    json_array_foreach (manifests->pools, i, pool)
        if (g_strcmp0(get_name(pool), name) == 0)
            return pool;
    return NULL;
}

static gboolean
expression_holds(const json_t *expression, const json_t *labels, const McaReading *reading)
{
    const char *key = mca_json_get_string(expression, "key");
    const char *verb = mca_json_get_string(expression, "operator");
    const char *value = key != NULL ? json_string_value(json_object_get(labels, key)) : NULL;
    g_auto(GStrv) values = mca_json_to_strv(json_object_get(expression, "values"));
    gboolean listed = value != NULL && g_strv_contains((const char *const *)values, value);

    if (key != NULL && verb != NULL) {
        if (g_str_equal(verb, "In") || g_str_equal(verb, "NotIn"))
            return listed == g_str_equal(verb, "In");
        if (g_str_equal(verb, "Exists") || g_str_equal(verb, "DoesNotExist"))
            return (value != NULL) == g_str_equal(verb, "Exists");
    }
    return mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, expression, NULL,
                              "an expression of spec.machineConfigSelector is incomplete; give it a key, and "
                              "the operator In, NotIn, Exists or DoesNotExist");
}

/* Unlike elsewhere in Kubernetes, an empty selector selects nothing. */
static gboolean
selector_matches(const json_t *selector, const json_t *labels, const McaReading *reading)
{
    gboolean matches = json_object_size(selector) > 0;
    const char *key;
    size_t i;
    json_t *value;

    json_object_foreach (json_object_get(selector, "matchLabels"), key, value)
        matches &= json_equal(value, json_object_get(labels, key));
    json_array_foreach (json_object_get(selector, "matchExpressions"), i, value)
        matches &= expression_holds(value, labels, reading);
    return matches;
}

static gboolean
role_matches(const char *role, const char *pool)
{
    return role == NULL || g_str_equal(role, pool) ||
           (g_str_equal(role, "worker") && !g_str_equal(pool, "master"));
}

static int
compare_merge_order(gconstpointer a, gconstpointer b)
{
    const json_t *first = *(const json_t *const *)a;
    const json_t *second = *(const json_t *const *)b;
    int order = (g_strcmp0(get_role(second), "worker") == 0) - (g_strcmp0(get_role(first), "worker") == 0);
    return order != 0 ? order : g_strcmp0(get_name(first), get_name(second));
}

/* Which of two objects with one name wins would depend on the names of their files. */
static void
refuse_repeated_names(const json_t *objects, const McaReading *reading)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    size_t i;
    json_t *object;

    json_array_foreach (objects, i, object) {
        const char *name = get_name(object);
        const json_t *first = name != NULL ? g_hash_table_lookup(seen, name) : NULL;
        if (first != NULL && !json_equal(first, object)) {
            g_autofree char *place = mca_places_describe(reading->places, first, NULL);
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                               "metadata.name is taken by %s; rename or remove one", place);
        } else if (name != NULL) {
            g_hash_table_insert(seen, (gpointer)name, object);
        }
    }
}

GPtrArray *
mca_pool_select(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    refuse_repeated_names(manifests->configs, reading);
    refuse_repeated_names(manifests->pools, reading);

    json_t *object = mca_pool_find(manifests, pool);
    g_autoptr(json_t) selector =
        mca_schema_filter(selector_fields, 0, mca_json_get(object, "spec.machineConfigSelector"),
                          "spec.machineConfigSelector", reading);
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *selected = g_ptr_array_new();
    size_t i;
    json_t *config;

    json_array_foreach (manifests->configs, i, config) {
        json_t *labels = mca_json_get(config, "metadata.labels");
        const char *name = get_name(config);

        if (labels != NULL && (!json_is_object(labels) ||
                               (json_object_get(labels, ROLE_LABEL) != NULL && get_role(config) == NULL)))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, labels, config,
                               "metadata.labels is malformed; write " ROLE_LABEL ": NAME below it");
        else if (name != NULL && g_str_has_prefix(name, "rendered-"))
            mca_reading_warn(reading, config, NULL,
                             "left out: a rendered config is used only when it is given alone");
        else if (object != NULL && !selector_matches(selector, labels, reading))
            mca_reading_warn(reading, config, NULL,
                             "left out: the selector of pool %s does not match its labels", pool);
        else if (object == NULL && !role_matches(get_role(config), pool))
            mca_reading_warn(reading, config, NULL,
                             "left out: its role is %s, and the pool is %s (see --pool)", get_role(config),
                             pool);
        else if (name == NULL || g_hash_table_add(taken, (gpointer)name))
            g_ptr_array_add(selected, config);
    }
    g_ptr_array_sort(selected, compare_merge_order);
    return selected;
}
