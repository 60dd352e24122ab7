#include "common/image/trust-policy.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/error.h"
#include "common/text.h"

#define DEFAULT_PLACE "default"
#define FAULT MCA_ERROR_IMAGE_NOT_TRUSTED

struct McaTrustPolicy {
    GHashTable *lists; /* a place to its array of McaRequirement */
};

static const struct {
    const char *type;
    const char *fields[2]; /* for the requirement's name and prefix */
} rules[] = {
    [MCA_IDENTITY_REPO_DIGEST_OR_EXACT] = {"matchRepoDigestOrExact"},
    [MCA_IDENTITY_MATCH_EXACT] = {"matchExact"},
    [MCA_IDENTITY_MATCH_REPOSITORY] = {"matchRepository"},
    [MCA_IDENTITY_EXACT_REFERENCE] = {"exactReference", {"dockerReference"}},
    [MCA_IDENTITY_EXACT_REPOSITORY] = {"exactRepository", {"dockerRepository"}},
    [MCA_IDENTITY_REMAP] = {"remapIdentity", {"signedPrefix", "prefix"}},
};

const char *
mca_identity_rule_name(McaIdentityRule rule)
{
    return rules[rule].type;
}

static void
requirement_free(gpointer data)
{
    McaRequirement *requirement = data;
    g_free(requirement->unsupported);
    g_ptr_array_unref(requirement->key_paths);
    g_ptr_array_unref(requirement->key_data);
    g_free(requirement->name);
    g_free(requirement->prefix);
    g_free(requirement);
}

static const char *
find_unknown_key(json_t *object, const char *const *known)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (!g_strv_contains(known, key))
            return key;
    return NULL;
}

static gboolean
set_unsupported(McaRequirement *requirement, const char *what)
{
    requirement->type = MCA_REQUIRE_UNSUPPORTED;
    requirement->unsupported = g_strdup_printf("%.100s", what);
    return TRUE;
}

static gboolean
read_identity(McaRequirement *requirement, json_t *identity, GError **error)
{
    const char *type = mca_json_get_string(identity, "type");
    if (type == NULL)
        return mca_fail(error, FAULT,
                        "signedIdentity has no type; write {\"type\": \"matchRepository\"} or another");

    gsize rule = 0;
    while (rule < G_N_ELEMENTS(rules) && !g_str_equal(type, rules[rule].type))
        rule++;
    if (rule == G_N_ELEMENTS(rules))
        return set_unsupported(requirement, type);

    const char *const *fields = rules[rule].fields;
    char **values[] = {&requirement->name, &requirement->prefix};
    requirement->rule = (McaIdentityRule)rule;
    for (gsize i = 0; i < G_N_ELEMENTS(values) && fields[i] != NULL; i++)
        if ((*values[i] = g_strdup(mca_json_get_string(identity, fields[i]))) == NULL)
            return mca_fail(error, FAULT, "signedIdentity of type %s has no %s; give it one", type,
                            fields[i]);

    const char *unknown = find_unknown_key(identity, (const char *[]){"type", fields[0], fields[1], NULL});
    return unknown == NULL || set_unsupported(requirement, unknown);
}

static gboolean
add_key(McaRequirement *requirement, const char *field, const json_t *value, GError **error)
{
    const char *text = json_string_value(value);
    if (mca_text_is_empty(text))
        return mca_fail(error, FAULT,
                        "%s has something other than a string, or an empty one; name a key there", field);

    if (g_str_has_prefix(field, "keyPath")) {
        g_ptr_array_add(requirement->key_paths, g_strdup(text));
    } else {
        gsize size;
        guchar *pem = g_base64_decode(text, &size);
        g_ptr_array_add(requirement->key_data, g_bytes_new_take(pem, size));
    }
    return TRUE;
}

static gboolean
add_keys(McaRequirement *requirement, const char *field, const json_t *value, GError **error)
{
    if (!g_str_has_suffix(field, "s"))
        return add_key(requirement, field, value, error);
    if (json_array_size(value) == 0)
        return mca_fail(error, FAULT, "%s is no list, or an empty one; list the keys there", field);

    size_t i;
    json_t *item;
    json_array_foreach (value, i, item)
        if (!add_key(requirement, field, item, error))
            return FALSE;
    return TRUE;
}

static gboolean
read_signature_requirement(McaRequirement *requirement, json_t *object, GError **error)
{
    static const char *const known[] = {"type",    "signedIdentity", "keyPath", "keyPaths",
                                        "keyData", "keyDatas",       NULL};
    const char *unknown = find_unknown_key(object, known);
    if (unknown != NULL)
        return set_unsupported(requirement, unknown);

    guint sources = 0;
    const char *field;
    json_t *value;
    json_object_foreach (object, field, value) {
        if (!g_str_has_prefix(field, "key"))
            continue;
        if (!add_keys(requirement, field, value, error))
            return FALSE;
        sources++;
    }
    if (sources != 1)
        return mca_fail(error, FAULT,
                        "give sigstoreSigned exactly one of keyPath, keyPaths, keyData and keyDatas");

    json_t *identity = mca_json_get(object, "signedIdentity");
    requirement->type = MCA_REQUIRE_SIGNATURE;
    return identity == NULL || read_identity(requirement, identity, error);
}

static gboolean
add_requirement(GPtrArray *list, json_t *object, GError **error)
{
    McaRequirement *requirement = g_new0(McaRequirement, 1);
    requirement->type = MCA_REQUIRE_REJECTION;
    requirement->key_paths = g_ptr_array_new_with_free_func(g_free);
    requirement->key_data = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_ptr_array_add(list, requirement);

    const char *type = mca_json_get_string(object, "type");
    if (type == NULL)
        return mca_fail(error, FAULT,
                        "a requirement has no type; write {\"type\": \"sigstoreSigned\", ...} or another");
    if (g_str_equal(type, "reject"))
        return TRUE;
    if (g_str_equal(type, "sigstoreSigned"))
        return read_signature_requirement(requirement, object, error);
    if (!g_str_equal(type, "insecureAcceptAnything"))
        return set_unsupported(requirement, type);

    const char *unknown = find_unknown_key(object, (const char *[]){"type", NULL});
    requirement->type = MCA_REQUIRE_NOTHING;
    return unknown == NULL || set_unsupported(requirement, unknown);
}

static gboolean
add_list(McaTrustPolicy *policy, const char *place, const json_t *items, GError **error)
{
    GPtrArray *list = g_ptr_array_new_with_free_func(requirement_free);
    if (!g_hash_table_insert(policy->lists, g_strdup(place), list))
        return mca_fail(error, FAULT, "%s is there twice; remove one", place);
    if (json_array_size(items) == 0)
        return mca_fail(error, FAULT, "%s has no list of requirements; give it at least one", place);

    size_t i;
    json_t *item;
    json_array_foreach (items, i, item)
        if (!add_requirement(list, item, error))
            return mca_prefix_error(error, "%s", place);
    return TRUE;
}

static char *
name_place(const char *transport, const char *scope)
{
    g_autofree char *normal = mca_image_scope_normalise(scope);
    return g_strdup_printf("transports.%s[\"%s\"]", transport, normal);
}

/* Container tools refuse a directory that is not clean. They take a name that can never match, so that only
 * warns. */
static gboolean
check_scope(const char *transport, const char *scope, GError **error)
{
    if (scope[0] == '\0')
        return TRUE;
    if (g_str_equal(transport, "oci")) {
        g_autofree char *clean = scope[0] == '/' ? g_canonicalize_filename(scope, NULL) : NULL;
        return (g_strcmp0(clean, scope) == 0 && scope[1] != '\0') ||
               mca_fail(
                   error, FAULT,
                   "transports.oci[\"%.200s\"] is no directory; write it as /DIRECTORY, with no / at the end",
                   scope);
    }
    if (strstr(scope, "://") != NULL || g_str_has_suffix(scope, "/") || strchr(scope + 1, '*') != NULL)
        g_message(
            "policy.json: transports.%s[\"%.200s\"] matches no image; write HOST, HOST/PATH or *.DOMAIN",
            transport, scope);
    return TRUE;
}

/* The other transports are other programs' business. */
static gboolean
add_transport(McaTrustPolicy *policy, const json_t *transports, const char *transport, GError **error)
{
    json_t *scopes = mca_json_get(transports, transport);
    if (scopes != NULL && !json_is_object(scopes))
        return mca_fail(error, FAULT, "transports.%s is %s; make it a mapping from scopes to lists",
                        transport, mca_json_describe_type(json_typeof(scopes)));

    const char *scope;
    json_t *items;
    json_object_foreach (scopes, scope, items) {
        g_autofree char *place = name_place(transport, scope);
        if (!check_scope(transport, scope, error) || !add_list(policy, place, items, error))
            return FALSE;
    }
    return TRUE;
}

static json_t *
load(GBytes *bytes, GError **error)
{
    g_autofree char *text = mca_text_decode(bytes, NULL);
    json_error_t cause = {.line = 1};
    g_autoptr(json_t) root = text != NULL ? json_loads(text, JSON_REJECT_DUPLICATES, &cause) : NULL;
    if (root == NULL)
        return mca_null(mca_fail(error, FAULT, "line %d: %s; correct it", cause.line,
                                 json_error_code(&cause) == json_error_duplicate_key ? "a key is repeated"
                                                                                     : "not valid JSON"));

    const char *unknown = find_unknown_key(root, (const char *[]){"default", "transports", NULL});
    if (unknown != NULL)
        return mca_null(
            mca_fail(error, FAULT, "the key %.100s is unknown; write default or transports", unknown));
    const json_t *transports = mca_json_get(root, "transports");
    if (transports != NULL && !json_is_object(transports))
        return mca_null(mca_fail(error, FAULT, "transports is %s; make it a mapping",
                                 mca_json_describe_type(json_typeof(transports))));
    return g_steal_pointer(&root);
}

McaTrustPolicy *
mca_trust_policy_parse(GBytes *bytes, GError **error)
{
    g_autoptr(json_t) root = load(bytes, error);
    if (root == NULL)
        return NULL;

    g_autoptr(McaTrustPolicy) policy = g_new0(McaTrustPolicy, 1);
    policy->lists = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    const json_t *transports = mca_json_get(root, "transports");
    if (!add_list(policy, DEFAULT_PLACE, mca_json_get(root, "default"), error) ||
        !add_transport(policy, transports, "docker", error) ||
        !add_transport(policy, transports, "oci", error))
        return NULL;
    return g_steal_pointer(&policy);
}

void
mca_trust_policy_free(McaTrustPolicy *policy)
{
    g_hash_table_unref(policy->lists);
    g_free(policy);
}

GPtrArray *
mca_trust_policy_select(const McaTrustPolicy *policy, const McaImageRef *ref, char **place)
{
    g_autoptr(GPtrArray) scopes = mca_image_ref_list_scopes(ref);
    MCA_FOREACH (const char, scope, scopes) {
        g_autofree char *candidate = name_place(mca_image_ref_is_layout(ref) ? "oci" : "docker", scope);
        GPtrArray *list = g_hash_table_lookup(policy->lists, candidate);
        if (list != NULL) {
            *place = g_steal_pointer(&candidate);
            return list;
        }
    }
    *place = g_strdup(DEFAULT_PLACE);
    return g_hash_table_lookup(policy->lists, DEFAULT_PLACE);
}
