#include "common/image/registries.h"

#include "common/collections.h"
#include "common/document/toml.h"
#include "common/error.h"
#include "common/text.h"

#include <string.h>

#define SEARCH_KEY "unqualified-search-registries"

static void
mirror_free(gpointer data)
{
    McaMirror *mirror = data;
    g_free(mirror->location);
    g_free(mirror);
}

static void
registry_free(McaRegistry *registry)
{
    g_free(registry->prefix);
    g_free(registry->location);
    g_ptr_array_unref(registry->mirrors);
    g_free(registry);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRegistry, registry_free)

/* JSON_TRUE stands for both booleans. */
static gboolean
check_type(const json_t *table, const char *key, json_type type, GError **error)
{
    const json_t *value = json_object_get(table, key);
    if (value == NULL || json_typeof(value) == type || (type == JSON_TRUE && json_is_false(value)))
        return TRUE;
    return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "%s is %s; make it %s", key,
                    mca_json_describe_type(json_typeof(value)), mca_json_describe_type(type));
}

static gboolean
read_flag(const json_t *table, const char *key, gboolean *flag, GError **error)
{
    *flag = json_is_true(json_object_get(table, key));
    return check_type(table, key, JSON_TRUE, error);
}

static gboolean
read_name(const json_t *table, const char *key, char **name, GError **error)
{
    const char *text = mca_json_get_string(table, key);
    if (text == NULL)
        return check_type(table, key, JSON_STRING, error);
    if (strstr(text, "://") != NULL)
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "%s has a scheme; write HOST[:PORT][/PATH]", key);

    gsize length = strlen(text);
    while (length > 0 && text[length - 1] == '/')
        length--;
    *name = g_strndup(text, length);
    return TRUE;
}

static gboolean
add_mirror(McaRegistry *registry, const json_t *table, GError **error)
{
    McaMirror *mirror = g_new0(McaMirror, 1);
    g_ptr_array_add(registry->mirrors, mirror);
    if (!read_name(table, "location", &mirror->location, error) ||
        !read_flag(table, "insecure", &mirror->insecure, error) ||
        !check_type(table, "pull-from-mirror", JSON_STRING, error))
        return FALSE;
    if (mirror->location == NULL)
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "a mirror has no location; give it one");

    const char *use = mca_json_get_string(table, "pull-from-mirror");
    if (use != NULL && registry->mirror_by_digest_only)
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                        "pull-from-mirror and mirror-by-digest-only are both set; remove one");
    if (registry->mirror_by_digest_only || g_strcmp0(use, "digest-only") == 0)
        mirror->use = MCA_MIRROR_FOR_DIGESTS;
    else if (g_strcmp0(use, "tag-only") == 0)
        mirror->use = MCA_MIRROR_FOR_TAGS;
    else if (use != NULL && !g_str_equal(use, "all"))
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                        "pull-from-mirror is unknown; write all, digest-only or tag-only");
    return TRUE;
}

static McaRegistry *
read_registry(const json_t *table, GError **error)
{
    g_autoptr(McaRegistry) registry = g_new0(McaRegistry, 1);
    registry->mirrors = g_ptr_array_new_with_free_func(mirror_free);
    if (!read_name(table, "prefix", &registry->prefix, error) ||
        !read_name(table, "location", &registry->location, error) ||
        !read_flag(table, "insecure", &registry->insecure, error) ||
        !read_flag(table, "blocked", &registry->blocked, error) ||
        !read_flag(table, "mirror-by-digest-only", &registry->mirror_by_digest_only, error) ||
        !check_type(table, "mirror", JSON_ARRAY, error))
        return NULL;

    if (registry->prefix == NULL && registry->location == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_CONFIG, "it has no location; give it one"));
    if (registry->prefix == NULL)
        registry->prefix = g_strdup(registry->location);
    if (registry->location == NULL)
        registry->location = g_strdup(registry->prefix);

    size_t i;
    json_t *mirror;
    json_array_foreach (json_object_get(table, "mirror"), i, mirror)
        if (!add_mirror(registry, mirror, error))
            return NULL;
    return g_steal_pointer(&registry);
}

/* Takes @registry, whose prefix is new. */
static void
add_registry(McaRegistries *registries, McaRegistry *registry)
{
    g_ptr_array_add(registries->registries, registry);
    g_hash_table_insert(registries->by_prefix, registry->prefix, registry);
}

McaRegistries *
mca_registries_parse(const char *text, GError **error)
{
    g_autoptr(json_t) root = mca_toml_parse(text, error);
    if (root == NULL || !check_type(root, "registry", JSON_ARRAY, error) ||
        !check_type(root, SEARCH_KEY, JSON_ARRAY, error))
        return NULL;

    g_autoptr(McaRegistries) registries = g_new0(McaRegistries, 1);
    registries->search = mca_json_to_strv(json_object_get(root, SEARCH_KEY));
    registries->registries = g_ptr_array_new_with_free_func((GDestroyNotify)registry_free);
    registries->by_prefix = g_hash_table_new(g_str_hash, g_str_equal);

    size_t i;
    json_t *table;
    json_array_foreach (json_object_get(root, "registry"), i, table) {
        g_autoptr(McaRegistry) registry = read_registry(table, error);
        if (registry == NULL)
            return mca_null(mca_prefix_error(error, "[[registry]] number %zu", i + 1));
        /* Within one file, container tools use the first table of a prefix. */
        if (mca_registries_get(registries, registry->prefix) == NULL)
            add_registry(registries, g_steal_pointer(&registry));
    }

    json_object_del(root, "registry");
    json_object_del(root, SEARCH_KEY);
    /* Generators write out the empty string for a setting that is not made. */
    if (mca_json_get_string(root, "short-name-mode") == NULL)
        json_object_del(root, "short-name-mode");
    g_autoptr(GBytes) rest = mca_json_dump(root, JSON_SORT_KEYS | JSON_COMPACT);
    registries->other_settings = mca_text_from_bytes(rest);
    return g_steal_pointer(&registries);
}

void
mca_registries_free(McaRegistries *registries)
{
    g_strfreev(registries->search);
    g_hash_table_unref(registries->by_prefix);
    g_ptr_array_unref(registries->registries);
    g_free(registries->other_settings);
    g_free(registries);
}

void
mca_registries_take_tables(McaRegistries *registries, McaRegistries *drop_in)
{
    g_hash_table_remove_all(drop_in->by_prefix);
    while (drop_in->registries->len > 0) {
        McaRegistry *registry = g_ptr_array_steal_index_fast(drop_in->registries, 0);
        McaRegistry *earlier = mca_registries_get(registries, registry->prefix);
        if (earlier != NULL) {
            g_hash_table_remove(registries->by_prefix, earlier->prefix);
            g_ptr_array_remove(registries->registries, earlier);
        }
        add_registry(registries, registry);
    }
}

McaRegistry *
mca_registries_get(const McaRegistries *registries, const char *prefix)
{
    return g_hash_table_lookup(registries->by_prefix, prefix);
}

/* How many characters of @name the @prefix stands for; 0 if it does not apply. */
static gsize
covered_length(const char *prefix, const char *name)
{
    if (g_str_has_prefix(prefix, "*.")) {
        g_autofree char *host = g_strndup(name, strcspn(name, ":/"));
        return g_str_has_suffix(host, prefix + 1) ? strlen(host) : 0;
    }
    gsize length = strlen(prefix);
    return g_str_has_prefix(name, prefix) && strchr("/:@", name[length]) != NULL ? length : 0;
}

const McaRegistry *
mca_registries_match(const McaRegistries *registries, const char *name)
{
    const McaRegistry *best = NULL;
    MCA_FOREACH (const McaRegistry, registry, registries->registries)
        if (covered_length(registry->prefix, name) > 0 &&
            (best == NULL || strlen(registry->prefix) > strlen(best->prefix)))
            best = registry;
    return best;
}

char *
mca_registry_rewrite(const McaRegistry *registry, const char *location, const char *name)
{
    if (g_str_equal(location, registry->prefix))
        return g_strdup(name);
    return g_strconcat(location, name + covered_length(registry->prefix, name), NULL);
}
