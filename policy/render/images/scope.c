#include "policy/render/images/scope.h"

#include "common/collections.h"

#include <string.h>

/* Possessive, so that no name makes a match slow. */
#define LABEL "(?!-)[a-zA-Z0-9-]++(?<!-)"
#define PORT "(?::[0-9]++)?"
#define HOST LABEL "(?:\\." LABEL ")*+" PORT
#define QUALIFIED_HOST "(?:" LABEL "(?:\\." LABEL ")++|localhost)" PORT
#define WILDCARD "\\*(?:\\." LABEL ")++"
#define PART "(?:/[a-z0-9]++(?:(?:__|[._]|-++)[a-z0-9]++)*+)"
#define TAG_OR_DIGEST "(?::\\w[\\w.-]{0,127})?(?:@[A-Za-z][A-Za-z0-9+._-]*+:[0-9a-fA-F]{32,})?"
#define WHOLE(pattern) "^(?:" pattern ")\\z"

static const struct {
    const char *pattern;
    const char *cure;
} forms[] = {
    [MCA_SCOPE_HOST] = {WHOLE(HOST), "HOST[:PORT]"},
    [MCA_SCOPE_LOCATION] = {WHOLE(HOST PART "*+"), "HOST[:PORT][/PATH], with no tag"},
    [MCA_SCOPE_SOURCE] = {WHOLE(HOST PART "*+|" WILDCARD), "HOST[:PORT][/PATH] or *.DOMAIN, with no tag"},
    [MCA_SCOPE_REPOSITORY] = {WHOLE(QUALIFIED_HOST PART "*+"),
                              "HOST[:PORT][/PATH], with no tag, where HOST has a dot or is localhost"},
    [MCA_SCOPE_POLICY] =
        {WHOLE(QUALIFIED_HOST "(?:" PART "++" TAG_OR_DIGEST ")?|" WILDCARD),
         "HOST[:PORT][/PATH[:TAG|@DIGEST]] or *.DOMAIN, where HOST has a dot or is localhost"},
};

gboolean
mca_scope_check(const json_t *value, const char *field, McaScopeForm form, const McaReading *reading)
{
    const char *text = json_string_value(value);

    if (strlen(text) > MCA_MAX_SCOPE_BYTES)
        return mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                                  "%s has a name of more than %d bytes; give a wider one", field,
                                  MCA_MAX_SCOPE_BYTES);
    if (g_regex_match_simple(forms[form].pattern, text, G_REGEX_RAW, 0))
        return TRUE;

    /* What is before an @ may be a login. */
    return mca_reading_refuse(
        reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
        "%s has \"%s\"; write %s. Leave out a scheme and a final /, and write the path in "
        "lower case",
        field, strchr(text, '@') != NULL ? strrchr(text, '@') : text, forms[form].cure);
}

json_t *
mca_scope_read_list(json_t *list, const char *field, McaScopeForm form, const McaReading *reading)
{
    json_t *map = json_object();
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (mca_scope_check(item, field, form, reading))
            json_object_set(map, json_string_value(item), item);
    return map;
}

char *
mca_scope_get_repository(const char *scope)
{
    gsize host = strcspn(scope, "/");
    return g_strndup(scope, host + strcspn(scope + host, ":@"));
}

/* Makes @scope the next wider one, in the order in which container tools look. FALSE if there is none. */
static gboolean
widen(GString *scope)
{
    g_autofree char *repository = mca_scope_get_repository(scope->str);
    const char *slash = strrchr(repository, '/');

    if (slash != NULL) {
        gboolean has_version = strlen(repository) < scope->len;
        g_string_truncate(scope, has_version ? strlen(repository) : (gsize)(slash - repository));
        return TRUE;
    }

    const char *dot = strchr(repository + (g_str_has_prefix(repository, "*.") ? strlen("*.") : 0), '.');
    if (dot != NULL)
        g_string_printf(scope, "*%.*s", (int)strcspn(dot, ":"), dot);
    return dot != NULL;
}

const char *
mca_scope_find(json_t *map, const char *scope)
{
    g_autoptr(GString) candidate = g_string_new(scope);
    void *found = json_object_iter_at(map, scope);

    while (found == NULL && scope[0] != '\0' && candidate->len <= MCA_MAX_SCOPE_BYTES && widen(candidate))
        found = json_object_iter_at(map, candidate->str);
    return json_object_iter_key(found);
}

json_t *
mca_scope_lookup(json_t *map, const char *scope)
{
    const char *key = mca_scope_find(map, scope);
    return key != NULL ? json_object_get(map, key) : NULL;
}

const char *
mca_scope_get_rest(const char *scope, const char *wider)
{
    return scope + (wider[0] == '*' ? strcspn(scope, "/") : strlen(wider));
}

json_t *
mca_scope_sort(json_t *map)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new();
    json_t *sorted = json_object();
    const char *key;
    json_t *value;

    json_object_foreach (map, key, value)
        g_ptr_array_add(keys, (gpointer)key);
    mca_strings_sort(keys);
    MCA_FOREACH (const char, name, keys)
        json_object_set(sorted, name, json_object_get(map, name));
    return sorted;
}
