#include "policy/render/images/policy-json.h"

#include "common/collections.h"
#include "common/image/trust-policy.h"
#include "policy/render/images/scope.h"
#include "policy/render/images/supplied.h"

#include <string.h>

#define NAMESPACES_DIR "/etc/crio/policies/"
#define ACCEPT "insecureAcceptAnything"
#define REJECT "reject"

/* One file in the making. */
typedef struct {
    McaGeneration *generation;
    const McaImageRules *rules;
    const char *namespace;    /* or NULL */
    const McaEntry *supplied; /* or NULL */
    json_t *base;             /* what that holds, or else the open policy */
} Draft;

static json_t *
new_list(const char *type)
{
    return json_pack("[{s:s}]", "type", type);
}

static gboolean
has_type(const json_t *requirement, const char *type)
{
    return g_strcmp0(mca_json_get_string(requirement, "type"), type) == 0;
}

static gboolean
rejects(json_t *list)
{
    size_t i;
    json_t *requirement;

    json_array_foreach (list, i, requirement)
        if (has_type(requirement, REJECT))
            return TRUE;
    return FALSE;
}

static gboolean
contains(json_t *list, const json_t *wanted)
{
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item)
        if (json_equal(item, wanted))
            return TRUE;
    return FALSE;
}

static gboolean
applies(const Draft *draft, const McaImagePolicy *policy)
{
    return policy->namespace == NULL || g_strcmp0(policy->namespace, draft->namespace) == 0;
}

/* Container tools refuse the whole file over a scope that does not suit the transport atomic. It has at most
 * a namespace and a stream, and only the stream may have a colon. */
static gboolean
suits(const char *transport, const char *scope)
{
    const char *first = strchr(scope, '/');
    const char *second = first != NULL ? strchr(first + 1, '/') : NULL;
    const char *colon = first != NULL ? strchr(first, ':') : NULL;

    if (first == NULL || !g_str_equal(transport, "atomic"))
        return TRUE;
    if (second == NULL)
        return colon == NULL;
    return strchr(second + 1, '/') == NULL && (colon == NULL || strchr(colon + 1, ':') == NULL);
}

/* What the base demands of the scope @value. An entry of our own hides that, and so has to repeat it. */
static json_t *
inherit(const Draft *draft, const char *transport, const char *scope, const json_t *value)
{
    json_t *scopes = json_object_get(json_object_get(draft->base, "transports"), transport);
    json_t *list = mca_scope_lookup(scopes, scope);

    if (list == NULL)
        list = json_object_get(scopes, "");
    if (list == NULL)
        list = json_object_get(draft->base, "default");
    if (rejects(list) && g_str_equal(transport, "docker"))
        mca_reading_refuse(draft->generation->reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                           "%s is rejected by %s, and this would admit it; give it " ACCEPT
                           " there, or remove "
                           "it here",
                           scope, draft->supplied->where);
    return list;
}

static void
admit(const Draft *draft, const char *transport, json_t *scopes, json_t *admitted)
{
    const char *scope;
    json_t *value;

    json_object_foreach (admitted, scope, value)
        if (suits(transport, scope))
            json_object_set(scopes, scope, inherit(draft, transport, scope, value));
}

static void
apply_image(const Draft *draft, const char *transport, json_t *scopes)
{
    const McaImageRules *rules = draft->rules;
    gboolean closed = json_object_size(rules->allowed) > 0;
    const char *scope;
    json_t *value;

    /* A narrower entry of the base would outrank the Image's. */
    json_object_foreach (scopes, scope, value)
        if (closed ? mca_scope_find(rules->allowed, scope) == NULL
                   : mca_scope_find(rules->blocked, scope) != NULL &&
                         mca_scope_find(rules->admitted, scope) == NULL)
            json_object_set_new(scopes, scope, new_list(REJECT));

    json_object_foreach (rules->blocked, scope, value)
        if (suits(transport, scope))
            json_object_set_new(scopes, scope, new_list(REJECT));
    admit(draft, transport, scopes, rules->allowed);
    admit(draft, transport, scopes, rules->admitted);
}

/* @own maps the scopes that policies have reached so far. */
static void
apply_policy(const Draft *draft, const char *transport, json_t *scopes, const McaImagePolicy *policy,
             json_t *own)
{
    const char *scope;
    json_t *value, *requirement;
    size_t i;

    json_object_foreach (policy->scopes, scope, value) {
        if (!suits(transport, scope))
            continue;

        json_t *inherited = inherit(draft, transport, scope, value);
        if (json_object_get(own, scope) == NULL) {
            json_object_set(own, scope, value);
            json_object_set_new(scopes, scope, json_array());
            json_array_foreach (inherited, i, requirement)
                if (!has_type(requirement, ACCEPT))
                    json_array_append(json_object_get(scopes, scope), requirement);
        }
        if (!contains(inherited, policy->requirement))
            json_array_append(json_object_get(scopes, scope), policy->requirement);
    }
}

static void
warn_of_exemptions(const Draft *draft, json_t *scopes, json_t *own)
{
    const char *scope;
    json_t *list;

    json_object_foreach (scopes, scope, list) {
        json_t *wider = mca_scope_lookup(own, scope);
        if (wider != NULL && json_object_get(own, scope) == NULL && !rejects(list))
            mca_reading_warn(
                draft->generation->reading, wider, NULL,
                "spec.scopes: %s does not reach %s, which has an entry of its own from the Image or a "
                "MachineConfig; add that to the scopes",
                json_string_value(wider), scope);
    }
}

static void
fill_transport(const Draft *draft, json_t *transports, const char *transport)
{
    json_t *given = json_object_get(transports, transport);
    g_autoptr(json_t) scopes = json_is_object(given) ? json_copy(given) : json_object();
    g_autoptr(json_t) own = json_object();

    apply_image(draft, transport, scopes);
    MCA_FOREACH (const McaImagePolicy, policy, draft->rules->policies)
        if (applies(draft, policy))
            apply_policy(draft, transport, scopes, policy, own);
    if (g_str_equal(transport, "docker"))
        warn_of_exemptions(draft, scopes, own);
    if (json_object_size(scopes) > 0)
        json_object_set_new(transports, transport, mca_scope_sort(scopes));
}

static json_t *
compose(const Draft *draft)
{
    json_t *given = json_object_get(draft->base, "transports");
    g_autoptr(json_t) transports = json_is_object(given) ? json_copy(given) : json_object();
    json_t *fallback = json_object_size(draft->rules->allowed) > 0
                           ? new_list(REJECT)
                           : json_incref(json_object_get(draft->base, "default"));

    fill_transport(draft, transports, "atomic");
    fill_transport(draft, transports, "docker");
    return json_pack("{s:o, s:o}", "default", fallback, "transports", mca_scope_sort(transports));
}

/* The agent's own client is the judge, of what is built on and of what is built. */
static gboolean
check_readable(GBytes *bytes, const char *where, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaTrustPolicy) policy = mca_trust_policy_parse(bytes, &error);
    return policy != NULL ||
           mca_findings_refuse(findings, MCA_ERROR_INVALID_CONFIG, "%s: %s", where, error->message);
}

static json_t *
load_base(const McaEntry *supplied, McaFindings *findings)
{
    if (supplied == NULL)
        return json_pack("{s:o, s:{s:{s:o}}}", "default", new_list(ACCEPT), "transports", "docker-daemon", "",
                         new_list(ACCEPT));

    g_autofree char *text = mca_supplied_read(supplied, findings);
    return text != NULL && check_readable(supplied->contents, supplied->where, findings)
               ? json_loads(text, 0, NULL)
               : NULL;
}

/* The namespace's own first, since messages about the file point there. */
static json_t *
list_origins(const McaImageRules *rules, const char *namespace)
{
    json_t *origins = json_array();
    size_t own = 0;

    MCA_FOREACH (const McaImagePolicy, policy, rules->policies)
        if (policy->namespace == NULL)
            json_array_append(origins, policy->object);
        else if (g_strcmp0(policy->namespace, namespace) == 0)
            json_array_insert(origins, own++, policy->object);
    if (json_object_size(rules->allowed) + json_object_size(rules->blocked) > 0)
        json_array_append(origins, rules->image);
    return origins;
}

/* Each scope repeats its keys, and each namespace the whole file. */
typedef struct {
    GString *text;
    gsize *budget;
} Output;

static int
append_within_budget(const char *piece, size_t size, void *data)
{
    Output *output = data;
    *output->budget -= MIN(size, *output->budget);
    g_string_append_len(output->text, piece, (gssize)size);
    return *output->budget > 0 ? 0 : -1;
}

static const McaEntry *
find_base(const McaGeneration *generation, const char *path)
{
    g_autofree char *target = mca_generation_locate_target(mca_config_find_entry(generation->supplied, path));
    const McaEntry *own =
        g_strcmp0(target, MCA_TRUST_POLICY_FILE) != 0 ? mca_generation_find_base(generation, path) : NULL;
    return own != NULL ? own : mca_generation_find_base(generation, MCA_TRUST_POLICY_FILE);
}

static void
add_file(McaGeneration *generation, const McaImageRules *rules, const char *namespace, gsize *budget)
{
    const McaReading *reading = generation->reading;
    g_autofree char *path = namespace != NULL ? g_strconcat(NAMESPACES_DIR, namespace, ".json", NULL)
                                              : g_strdup(MCA_TRUST_POLICY_FILE);
    g_autoptr(json_t) origins = list_origins(rules, namespace);
    if (json_array_size(origins) == 0)
        return;

    const McaEntry *supplied = find_base(generation, path);
    g_autoptr(json_t) base = load_base(supplied, reading->findings);
    if (base == NULL)
        return;

    g_autoptr(json_t) policy = compose(&(Draft){generation, rules, namespace, supplied, base});
    g_autoptr(GString) text = g_string_new(NULL);
    g_autofree char *place = mca_places_describe(reading->places, json_array_get(origins, 0), NULL);
    if (json_dump_callback(policy, append_within_budget, &(Output){text, budget}, JSON_INDENT(2)) != 0) {
        mca_findings_refuse(reading->findings, MCA_ERROR_INVALID_CONFIG,
                            "%s: the policy files exceed %zu MiB in all; use fewer, and wider scopes", place,
                            MCA_MAX_IMAGE_POLICY_BYTES / MCA_MIB);
        return;
    }

    g_autoptr(GBytes) bytes = g_bytes_new_static(text->str, text->len);
    if (check_readable(bytes, place, reading->findings))
        mca_generation_add_file(generation, path, text->str, origins);
}

/* Such a link gets the cluster's rules from its target. */
static gboolean
links_to_policy(const McaEntry *entry)
{
    g_autofree char *target = mca_generation_locate_target(entry);
    return target != NULL &&
           (g_str_equal(target, MCA_TRUST_POLICY_FILE) ||
            (g_str_has_prefix(target, NAMESPACES_DIR) && g_str_has_suffix(target, ".json") &&
             strchr(target + strlen(NAMESPACES_DIR), '/') == NULL));
}

/* CRI-O reads a namespace's file instead of policy.json, so one that is supplied needs the cluster's rules
 * too. */
static json_t *
list_namespaces(const McaGeneration *generation, const McaImageRules *rules)
{
    json_t *namespaces = json_object();

    MCA_FOREACH (const McaImagePolicy, policy, rules->policies)
        if (policy->namespace != NULL)
            json_object_set_new(namespaces, policy->namespace, json_true());
    MCA_FOREACH (const McaEntry, entry, generation->supplied->entries) {
        if (!mca_supplied_is_in(entry, NAMESPACES_DIR, ".json") || links_to_policy(entry))
            continue;
        const char *file = entry->path + strlen(NAMESPACES_DIR);
        g_autofree char *name = g_strndup(file, strlen(file) - strlen(".json"));
        json_object_set_new(namespaces, name, json_true());
    }
    return namespaces;
}

void
mca_policy_json_generate(McaGeneration *generation, const McaImageRules *rules)
{
    g_autoptr(json_t) namespaces = list_namespaces(generation, rules);
    gsize budget = MCA_MAX_IMAGE_POLICY_BYTES;
    const char *namespace;
    json_t *unused;

    add_file(generation, rules, NULL, &budget);
    json_object_foreach (namespaces, namespace, unused)
        if (budget > 0 && !mca_findings_are_full(generation->reading->findings))
            add_file(generation, rules, namespace, &budget);
}
