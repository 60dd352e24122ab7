#include "policy/render/pool.h"

#include "common/collections.h"
#include "common/config/machine-config.h"
#include "common/spelling.h"

#include <string.h>

#define BUILT_IN_LABEL MCA_API_GROUP "/mco-built-in"
#define POOL_LABEL_PREFIX "pools.operator." MCA_API_GROUP "/"
#define NODE_ROLE_PREFIX "node-role.kubernetes.io/"

static const char *const built_in[] = {"arbiter", "master", "worker", NULL};

static const McaField stream_fields[] = {{"name", MCA_FIELD_ANY}, {NULL}};

/* Each is checked where it is used. */
static const McaField spec_fields[] = {
    {"machineConfigSelector", MCA_FIELD_ANY},
    {"nodeSelector", MCA_FIELD_ANY},
    {"paused", MCA_FIELD_ANY},
    {"maxUnavailable", MCA_FIELD_ANY},
    {"osImageStream", MCA_FIELD_OBJECT, stream_fields},
    {"pinnedImageSets", MCA_FIELD_ANY},
    {"configuration", MCA_FIELD_ANY},
    {NULL},
};

gboolean
mca_pool_is_built_in(const char *name)
{
    return g_strv_contains(built_in, name);
}

json_t *
mca_pool_find(const McaManifests *manifests, const char *name)
{
    return mca_manifests_find(manifests, MCA_OBJECT_POOL, name);
}

json_t *
mca_pool_read_spec(const McaManifests *manifests, const char *name, const McaReading *reading)
{
    return mca_object_read_spec(mca_pool_find(manifests, name), spec_fields, reading);
}

static void
set_empty_label(json_t *labels, const char *prefix, const char *name)
{
    g_autofree char *key = g_strconcat(prefix, name, NULL);
    json_object_set_new(labels, key, json_string(""));
}

static gboolean
parse_max_unavailable(McaPool *pool, const json_t *value)
{
    const char *text = json_string_value(value);
    gboolean in_percent = text != NULL && g_str_has_suffix(text, "%");
    g_autofree char *digits = in_percent
                                  ? g_strndup(text, strlen(text) - 1)
                                  : g_strdup_printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    guint64 number;

    if ((!in_percent && !json_is_integer(value)) ||
        !g_ascii_string_to_unsigned(digits, 10, 0, G_MAXINT32, &number, NULL))
        return FALSE;
    pool->max_unavailable = (guint)number;
    pool->in_percent = in_percent;
    return TRUE;
}

McaPool *
mca_pool_new(const McaManifests *manifests, const char *name, const McaReading *reading)
{
    json_t *object = mca_pool_find(manifests, name);
    json_t *paused = mca_json_get(object, "spec.paused");
    json_t *limit = mca_json_get(object, "spec.maxUnavailable");
    McaPool *pool = g_new(McaPool, 1);

    *pool = (McaPool){g_strdup(name), json_incref(object), json_object(),
                      paused != NULL && !json_is_false(paused), 1};
    if (object == NULL || mca_pool_is_built_in(name))
        set_empty_label(pool->labels, POOL_LABEL_PREFIX, name);
    if (mca_pool_is_built_in(name))
        set_empty_label(pool->labels, "", BUILT_IN_LABEL);
    json_object_update(pool->labels, mca_json_get(object, "metadata.labels"));

    if (paused != NULL && !json_is_boolean(paused))
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, paused, object,
                           "spec.paused is %s; write true or false, without quotes",
                           mca_json_describe_type(json_typeof(paused)));
    if (limit != NULL && !parse_max_unavailable(pool, limit))
        mca_reading_refuse(
            reading, MCA_ERROR_INVALID_MANIFEST, limit, object,
            "spec.maxUnavailable is no count of nodes; write one such as 2, or a share such as 25%%");
    return pool;
}

void
mca_pool_free(McaPool *pool)
{
    g_free(pool->name);
    json_decref(pool->object);
    json_decref(pool->labels);
    g_free(pool);
}

guint
mca_pool_count_slots(const McaPool *pool, guint nodes)
{
    guint64 slots =
        pool->in_percent ? (guint64)nodes * MIN(pool->max_unavailable, 100) / 100 : pool->max_unavailable;
    return slots == 0 || g_str_equal(pool->name, "arbiter") ? 1 : (guint)slots;
}

static const char *
get_role(const json_t *config)
{
    return json_string_value(json_object_get(mca_json_get(config, "metadata.labels"), MCA_ROLE_LABEL));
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
    return order != 0 ? order : g_strcmp0(mca_object_get_name(first), mca_object_get_name(second));
}

static gboolean
resembles(const char *typed, const char *known)
{
    McaSpelling spelling = {typed};
    mca_spelling_offer(&spelling, known);
    return spelling.meant != NULL && !g_str_equal(typed, known);
}

/* With no role, a config is for every pool that has no object. */
static void
check_role_label(json_t *labels, const McaReading *reading)
{
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value)
        if (resembles(key, MCA_ROLE_LABEL))
            mca_reading_warn(reading, value, labels,
                             "the label %s gives no role; did you mean " MCA_ROLE_LABEL "?", key);
}

static void
check_pool_names(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    g_autoptr(GPtrArray) pools = mca_manifests_list(manifests, MCA_OBJECT_POOL, reading);

    MCA_FOREACH (const json_t, other, pools)
        if (mca_pool_find(manifests, pool) == NULL && resembles(mca_object_get_name(other), pool))
            mca_reading_warn(reading, other, NULL, "left out: it is another pool; did you mean %s?", pool);
}

GPtrArray *
mca_pool_select(const McaManifests *manifests, const char *pool, const McaReading *reading)
{
    g_autoptr(GPtrArray) configs = mca_manifests_list(manifests, MCA_OBJECT_MACHINE_CONFIG, reading);
    check_pool_names(manifests, pool, reading);

    json_t *object = mca_pool_find(manifests, pool);
    g_autoptr(json_t) selector = mca_selector_read(object, "spec.machineConfigSelector", reading);
    GPtrArray *selected = g_ptr_array_new();

    json_decref(mca_pool_read_spec(manifests, pool, reading));
    MCA_FOREACH (json_t, config, configs) {
        json_t *labels = mca_json_get(config, "metadata.labels");
        const char *name = mca_object_get_name(config);

        check_role_label(labels, reading);
        if (labels != NULL && (!json_is_object(labels) ||
                               (json_object_get(labels, MCA_ROLE_LABEL) != NULL && get_role(config) == NULL)))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, labels, config,
                               "metadata.labels is malformed; write " MCA_ROLE_LABEL ": NAME below it");
        else if (name != NULL && g_str_has_prefix(name, "rendered-"))
            mca_reading_warn(reading, config, NULL,
                             "left out: a rendered config is used only when it is given alone");
        else if (object != NULL && !mca_selector_matches(selector, labels))
            mca_reading_warn(reading, config, NULL,
                             "left out: the selector of pool %s does not match its labels", pool);
        else if (object == NULL && !role_matches(get_role(config), pool))
            mca_reading_warn(reading, config, NULL,
                             "left out: its role is %s, and the pool is %s (see --pool)", get_role(config),
                             pool);
        else
            g_ptr_array_add(selected, config);
    }
    g_ptr_array_sort(selected, compare_merge_order);
    return selected;
}

/* The labels that OpenShift would have given the node. */
static json_t *
spell_out_roles(const json_t *labels)
{
    json_t *result = json_object();
    gboolean has_role = FALSE;
    const char *key;
    json_t *value;

    json_object_foreach ((json_t *)labels, key, value) {
        gboolean is_role = g_str_has_prefix(key, NODE_ROLE_PREFIX);
        json_object_set_new(result, key, is_role ? json_string("") : json_incref(value));
        has_role |= is_role;
    }
    if (json_object_get(labels, NODE_ROLE_PREFIX "control-plane") != NULL ||
        json_object_get(labels, NODE_ROLE_PREFIX "master") != NULL) {
        set_empty_label(result, NODE_ROLE_PREFIX, "control-plane");
        set_empty_label(result, NODE_ROLE_PREFIX, "master");
    }
    if (!has_role)
        set_empty_label(result, NODE_ROLE_PREFIX, "worker");
    return result;
}

GStrv
mca_pool_list_for_node(const McaManifests *manifests, const json_t *labels, const McaReading *reading)
{
    if (g_strcmp0(json_string_value(json_object_get(labels, "kubernetes.io/os")), "windows") == 0)
        return g_new0(char *, 1);

    g_autoptr(GPtrArray) pools = mca_manifests_list(manifests, MCA_OBJECT_POOL, reading);
    g_autoptr(json_t) spelt_out = spell_out_roles(labels);
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    MCA_FOREACH (const json_t, pool, pools) {
        const char *name = mca_object_get_name(pool);
        g_autoptr(json_t) selector = mca_selector_read(pool, "spec.nodeSelector", reading);
        if (mca_selector_matches(selector, labels) ||
            (mca_pool_is_built_in(name) && mca_selector_matches(selector, spelt_out)))
            g_ptr_array_add(names, (gpointer)name);
    }
    for (const char *const *name = built_in; *name != NULL; name++) {
        g_autofree char *role = g_strconcat(NODE_ROLE_PREFIX, *name, NULL);
        if (mca_pool_find(manifests, *name) == NULL && json_object_get(spelt_out, role) != NULL)
            g_ptr_array_add(names, (gpointer)*name);
    }
    mca_strings_sort(names);
    g_ptr_array_add(names, NULL);
    return g_strdupv((GStrv)names->pdata);
}

char *
mca_pool_choose_for_node(const McaManifests *manifests, const json_t *labels, const McaReading *reading)
{
    g_auto(GStrv) names = mca_pool_list_for_node(manifests, labels, reading);
    const char *custom = NULL; /* here, arbiter counts as one */

    for (GStrv name = names; *name != NULL; name++) {
        if (g_str_equal(*name, "master") || g_str_equal(*name, "worker"))
            continue;
        if (custom != NULL)
            return mca_null(mca_reading_refuse(
                reading, MCA_ERROR_INVALID_MANIFEST, mca_pool_find(manifests, *name), NULL,
                "the node is in both pool %s and pool %s; change its labels, or a spec.nodeSelector", custom,
                *name));
        custom = *name;
    }
    if (g_strv_contains((const char *const *)names, "master"))
        return g_strdup("master");
    return g_strdup(custom != NULL ? custom : names[0]);
}
