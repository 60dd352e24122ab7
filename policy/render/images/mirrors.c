#include "policy/render/images/mirrors.h"

#include "common/collections.h"
#include "policy/render/images/scope.h"

#define NEVER "NeverContactSource"
#define ALLOW "AllowContactingSource"

/* The graph maps each name to the set of those that follow it directly. */
static void
add_edge(json_t *graph, const char *from, const char *to)
{
    if (json_object_get(graph, to) == NULL)
        json_object_set_new(graph, to, json_object());
    if (from != NULL && !g_str_equal(from, to))
        json_object_set_new(json_object_get(graph, from), to, json_true());
}

static gboolean
has_string(json_t *list, const char *text)
{
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (g_str_equal(json_string_value(item), text))
            return TRUE;
    return FALSE;
}

static void
add_list(json_t *graph, json_t *list, const char *source)
{
    const char *previous = NULL;
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        add_edge(graph, previous, json_string_value(item));
        previous = json_string_value(item);
    }
    if (!has_string(list, source))
        add_edge(graph, previous, source);
}

/* For each name, sorted, how many come directly before it. */
static json_t *
count_predecessors(json_t *graph)
{
    g_autoptr(json_t) counts = json_object();
    const char *name, *next;
    json_t *followers, *unused;

    json_object_foreach (graph, name, followers)
        json_object_set_new(counts, name, json_integer(0));
    json_object_foreach (graph, name, followers) {
        json_object_foreach (followers, next, unused) {
            json_t *count = json_object_get(counts, next);
            json_integer_set(count, json_integer_value(count) + 1);
        }
    }
    return mca_scope_sort(counts);
}

static void
enqueue(json_t *order, json_t *waiting, const char *name)
{
    json_t *copy = json_string(name);
    json_array_append_new(order, copy);
    json_object_del(waiting, json_string_value(copy));
}

/* Names that are ready join a queue in sorted order. If none is, the smallest breaks the cycle. */
static json_t *
sort_graph(json_t *graph)
{
    g_autoptr(json_t) waiting = count_predecessors(graph);
    g_autoptr(json_t) all = json_copy(waiting);
    json_t *order = json_array();
    const char *name;
    json_t *value;

    json_object_foreach (all, name, value)
        if (json_integer_value(value) == 0)
            enqueue(order, waiting, name);

    for (size_t done = 0; done < json_object_size(graph); done++) {
        if (done == json_array_size(order))
            enqueue(order, waiting, json_object_iter_key(json_object_iter(waiting)));

        g_autoptr(json_t) followers =
            mca_scope_sort(json_object_get(graph, json_string_value(json_array_get(order, done))));
        json_object_foreach (followers, name, value) {
            json_t *count = json_object_get(waiting, name);
            if (json_integer_value(count) == 1)
                enqueue(order, waiting, name);
            else if (count != NULL)
                json_integer_set(count, json_integer_value(count) - 1);
        }
    }
    return order;
}

/* One order for all @lists of mirrors of @source, which keeps that of each list unless they disagree. */
static json_t *
merge_lists(json_t *lists, const char *source)
{
    g_autoptr(json_t) graph = json_object();
    gboolean is_mirror = FALSE;
    size_t i;
    json_t *item;

    json_array_foreach (lists, i, item) {
        add_list(graph, item, source);
        is_mirror |= has_string(item, source);
    }

    /* The source is tried last anyway. A cycle must not put it before mirrors where no list does. */
    json_t *order = sort_graph(graph);
    json_array_foreach (order, i, item)
        if (g_str_equal(json_string_value(item), source) && (!is_mirror || i + 1 == json_array_size(order)))
            json_array_remove(order, i);
    return order;
}

static const McaField entry_fields[] = {
    {"source", MCA_FIELD_STRING},
    {"mirrors", MCA_FIELD_STRINGS},
    {"mirrorSourcePolicy", MCA_FIELD_STRING},
    {NULL},
};

static const McaField older_entry_fields[] = {
    {"source", MCA_FIELD_STRING},
    {"mirrors", MCA_FIELD_STRINGS},
    {NULL},
};

typedef struct {
    McaObjectKind kind;
    const char *list;
    const McaField *fields;
    const char *use;
} Kind;

static const Kind kinds[] = {
    {MCA_OBJECT_DIGEST_MIRROR_SET, "imageDigestMirrors", entry_fields, "digest-only"},
    {MCA_OBJECT_CONTENT_SOURCE_POLICY, "repositoryDigestMirrors", older_entry_fields, "digest-only"},
    {MCA_OBJECT_TAG_MIRROR_SET, "imageTagMirrors", entry_fields, "tag-only"},
};

/* Whether @entry, found at @path, is sound and has any effect. */
static gboolean
check_entry(json_t *entry, const char *path, const McaReading *reading)
{
    g_autofree char *source_field = g_strconcat(path, ".source", NULL);
    g_autofree char *mirrors_field = g_strconcat(path, ".mirrors", NULL);
    json_t *source = json_object_get(entry, "source");
    guint known = reading->findings->problems->len;
    gboolean never = mca_schema_choose(entry, "mirrorSourcePolicy", path,
                                       (const char *[]){NEVER, ALLOW, NULL}, reading) == 0;
    g_autoptr(json_t) mirrors =
        mca_scope_read_list(json_object_get(entry, "mirrors"), mirrors_field, MCA_SCOPE_LOCATION, reading);

    if (source == NULL)
        return mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, entry, NULL,
                                  "%s is missing; name what is mirrored", source_field);
    if (!mca_scope_check(source, source_field, MCA_SCOPE_SOURCE, reading) ||
        reading->findings->problems->len > known)
        return FALSE;

    if (json_object_del(mirrors, json_string_value(source)) == 0 && never)
        return mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, source, NULL,
                                  "%s has the source itself, despite " NEVER "; remove one of the two",
                                  mirrors_field);
    if (json_object_size(mirrors) == 0)
        mca_reading_warn(reading, entry, NULL, "%s is ignored, since it has no mirror but its source", path);
    return json_object_size(mirrors) > 0;
}

/* Until they are merged, each use of a source has a list of lists. */
static void
add_entry(json_t *sources, json_t *entry, const Kind *kind, const char *path, const McaReading *reading)
{
    json_t *name = json_object_get(entry, "source");
    gboolean blocked = g_strcmp0(mca_json_get_string(entry, "mirrorSourcePolicy"), NEVER) == 0;
    json_t *source = json_object_get(sources, json_string_value(name));

    if (source == NULL) {
        source = json_pack("{s:O, s:b, s:[], s:[]}", "source", name, "blocked", blocked, "digest-only",
                           "tag-only");
        json_object_set_new(sources, json_string_value(name), source);
    }
    if (json_is_true(json_object_get(source, "blocked")) != blocked) {
        g_autofree char *place =
            mca_places_describe(reading->places, json_object_get(source, "source"), NULL);
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, name, NULL,
                           "%s: the mirrorSourcePolicy of %s is %s here, but %s at %s; give both the same",
                           path, json_string_value(name), blocked ? NEVER : ALLOW, blocked ? ALLOW : NEVER,
                           place);
    }
    json_array_append(json_object_get(source, kind->use), json_object_get(entry, "mirrors"));
}

static gboolean
add_object(json_t *sources, json_t *object, const Kind *kind, gsize *names, const McaReading *reading)
{
    const McaField fields[] = {{kind->list, MCA_FIELD_OBJECTS, kind->fields}, {NULL}};
    g_autoptr(json_t) spec = mca_object_read_spec(object, fields, reading);
    gboolean added = FALSE;
    size_t i;
    json_t *entry;

    json_array_foreach (json_object_get(spec, kind->list), i, entry) {
        g_autofree char *path = g_strdup_printf("spec.%s[%zu]", kind->list, i);
        *names += 1 + json_array_size(json_object_get(entry, "mirrors"));
        if (*names <= MCA_MAX_IMAGE_NAMES && check_entry(entry, path, reading)) {
            add_entry(sources, entry, kind, path, reading);
            added = TRUE;
        }
    }
    return added;
}

json_t *
mca_mirrors_read(const McaManifests *manifests, json_t *origins, gsize *names, const McaReading *reading)
{
    static const char *const uses[] = {"digest-only", "tag-only"};
    g_autoptr(json_t) sources = json_object();

    for (const Kind *kind = kinds; kind < kinds + G_N_ELEMENTS(kinds); kind++) {
        g_autoptr(GPtrArray) objects = mca_manifests_list(manifests, kind->kind, reading);
        MCA_FOREACH (json_t, object, objects)
            if (add_object(sources, object, kind, names, reading))
                json_array_append(origins, object);
    }

    g_autoptr(json_t) sorted = mca_scope_sort(sources);
    json_t *result = json_object();
    const char *name;
    json_t *source;
    for (gsize i = 0; i < G_N_ELEMENTS(uses); i++) {
        json_object_foreach (sorted, name, source) {
            json_object_set_new(source, uses[i], merge_lists(json_object_get(source, uses[i]), name));
            if (json_array_size(json_object_get(source, uses[i])) > 0)
                json_object_set(result, name, source);
        }
    }
    return result;
}
