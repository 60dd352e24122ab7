#include "policy/render/images/rules.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "policy/render/gates.h"
#include "policy/render/images/mirrors.h"
#include "policy/render/images/requirement.h"
#include "policy/render/images/scope.h"

#define GATE "SigstoreImageVerification"
#define SOURCES "spec.registrySources."

static const McaField source_fields[] = {
    {"allowedRegistries", MCA_FIELD_STRINGS},
    {"blockedRegistries", MCA_FIELD_STRINGS},
    {"insecureRegistries", MCA_FIELD_STRINGS},
    {"containerRuntimeSearchRegistries", MCA_FIELD_STRINGS},
    {NULL},
};

/* All but the first are for other parts of a cluster. */
static const McaField image_fields[] = {
    {"registrySources", MCA_FIELD_OBJECT, source_fields}, {"additionalTrustedCA", MCA_FIELD_OBJECT},
    {"allowedRegistriesForImport", MCA_FIELD_OBJECTS},    {"externalRegistryHostnames", MCA_FIELD_STRINGS},
    {"imageStreamImportMode", MCA_FIELD_STRING},          {NULL},
};

static json_t *
read_list(json_t *sources, const char *key, McaScopeForm form, gsize *names, const McaReading *reading)
{
    g_autofree char *field = g_strconcat(SOURCES, key, NULL);
    json_t *list = json_object_get(sources, key);

    *names += json_array_size(list);
    return mca_scope_read_list(*names <= MCA_MAX_IMAGE_NAMES ? list : NULL, field, form, reading);
}

static void
read_image(McaImageRules *rules, const McaGeneration *generation, gsize *names)
{
    const McaReading *reading = generation->reading;
    rules->image = mca_manifests_get_cluster(generation->manifests, MCA_OBJECT_IMAGE_CONFIG, reading);
    g_autoptr(json_t) spec = mca_object_read_spec(rules->image, image_fields, reading);
    json_t *sources = json_object_get(spec, "registrySources");

    rules->allowed = read_list(sources, "allowedRegistries", MCA_SCOPE_SOURCE, names, reading);
    rules->blocked = read_list(sources, "blockedRegistries", MCA_SCOPE_SOURCE, names, reading);
    rules->insecure = read_list(sources, "insecureRegistries", MCA_SCOPE_SOURCE, names, reading);
    rules->search = read_list(sources, "containerRuntimeSearchRegistries", MCA_SCOPE_HOST, names, reading);
    if (json_object_size(rules->allowed) > 0 && json_object_size(rules->blocked) > 0)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, json_object_get(sources, "blockedRegistries"),
                           NULL,
                           "spec.registrySources has both allowedRegistries and blockedRegistries; keep one");
}

static gboolean
has_open_mirror(const McaImageRules *rules, const char *repository)
{
    const char *name = mca_scope_find(rules->sources, repository);
    json_t *source = mca_scope_lookup(rules->sources, repository);
    size_t i;
    json_t *mirror;

    json_array_foreach (json_object_get(source, "digest-only"), i, mirror) {
        g_autofree char *there =
            g_strconcat(json_string_value(mirror), mca_scope_get_rest(repository, name), NULL);
        if (mca_scope_find(rules->blocked, there) == NULL)
            return TRUE;
    }
    return FALSE;
}

/* A cluster that cannot pull its own release cannot even undo the block. */
static void
spare_release(McaImageRules *rules, const char *image, const McaReading *reading)
{
    g_autoptr(McaImageRef) ref = image != NULL ? mca_image_ref_parse(image, NULL) : NULL;
    if (ref == NULL || mca_image_ref_is_layout(ref))
        return;

    g_autofree char *repository = mca_image_ref_get_repository(ref);
    json_t *entry = mca_scope_lookup(rules->blocked, repository);
    if (entry != NULL && has_open_mirror(rules, repository)) {
        json_object_set(rules->admitted, repository, entry);
        return;
    }
    for (; entry != NULL; entry = mca_scope_lookup(rules->blocked, repository)) {
        g_autofree char *name = g_strdup(json_string_value(entry));
        mca_reading_warn(reading, entry, NULL,
                         SOURCES
                         "blockedRegistries: %s is NOT blocked, since the release is in %s; give that a "
                         "digest mirror that is not blocked",
                         name, repository);
        json_object_del(rules->blocked, name);
    }
}

static void
spare_releases(McaImageRules *rules, const McaGeneration *generation)
{
    static const struct {
        McaObjectKind kind;
        const char *field;
    } places[] = {
        {MCA_OBJECT_CONTROLLER_CONFIG, "spec.releaseImage"},
        {MCA_OBJECT_CLUSTER_VERSION, "status.desired.image"},
    };
    /* Their faults are told where the release is read. */
    g_autoptr(McaFindings) unrelated = mca_findings_new();

    for (gsize i = 0; i < G_N_ELEMENTS(places); i++) {
        g_autoptr(GPtrArray) objects =
            mca_manifests_list(generation->manifests, places[i].kind, &(McaReading){NULL, unrelated});
        MCA_FOREACH (json_t, object, objects)
            spare_release(rules, mca_json_get_string(object, places[i].field), generation->reading);
    }
}

static void
policy_free(McaImagePolicy *policy)
{
    json_decref(policy->scopes);
    json_decref(policy->requirement);
    g_free(policy);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaImagePolicy, policy_free)

/* A policy admits what is signed, so it would open what the Image closes. */
static gboolean
check_open(const McaImageRules *rules, json_t *value, const McaReading *reading)
{
    const char *scope = json_string_value(value);
    json_t *blocked =
        mca_scope_find(rules->admitted, scope) == NULL ? mca_scope_lookup(rules->blocked, scope) : NULL;
    g_autofree char *place = mca_places_describe(reading->places, blocked, rules->image);

    if (blocked != NULL)
        return mca_reading_refuse(
            reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
            "spec.scopes: %s is inside %s, one of the blockedRegistries at %s; remove one of "
            "the two",
            scope, json_string_value(blocked), place);
    if (json_object_size(rules->allowed) > 0 && mca_scope_find(rules->allowed, scope) == NULL)
        return mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, value, NULL,
                                  "spec.scopes: %s is outside the allowedRegistries at %s; add it there",
                                  scope, place);
    return TRUE;
}

/* Only the narrowest scope counts, so a namespace could otherwise replace the cluster's keys with its own. */
static gboolean
check_unclaimed(json_t *cluster_scopes, json_t *value, const McaReading *reading)
{
    json_t *wider = mca_scope_lookup(cluster_scopes, json_string_value(value));
    if (wider == NULL)
        return TRUE;

    g_autofree char *place = mca_places_describe(reading->places, wider, NULL);
    mca_reading_warn(reading, value, NULL, "spec.scopes: %s is ignored, since it is inside %s at %s",
                     json_string_value(value), json_string_value(wider), place);
    return FALSE;
}

/* It becomes the name of a file. */
static const char *
read_namespace(json_t *object, const McaReading *reading)
{
    const char *name = mca_json_get_string(object, "metadata.namespace");
    if (name != NULL && g_regex_match_simple("^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\\z", name, 0, 0))
        return name;
    return mca_null(mca_reading_refuse(
        reading, MCA_ERROR_INVALID_CONFIG, mca_json_get(object, "metadata.namespace"), object,
        "metadata.namespace is missing or no namespace; write up to 63 lower-case "
        "letters, digits and dashes"));
}

static McaImagePolicy *
read_policy(const McaImageRules *rules, json_t *object, json_t *cluster_scopes, gsize *names,
            const McaReading *reading)
{
    g_autoptr(McaImagePolicy) policy = g_new0(McaImagePolicy, 1);
    g_autoptr(json_t) given = NULL;
    const char *scope;
    json_t *value;

    policy->object = object;
    policy->requirement = mca_requirement_read(object, &given, reading);
    policy->scopes = json_object();
    *names += 1 + json_object_size(given);
    json_object_foreach (given, scope, value)
        if (check_unclaimed(cluster_scopes, value, reading) && check_open(rules, value, reading))
            json_object_set(policy->scopes, scope, value);
    return policy->requirement != NULL && json_object_size(policy->scopes) > 0 ? g_steal_pointer(&policy)
                                                                               : NULL;
}

/* The gate is on unless a FeatureGate says otherwise. That object's faults are told with the kubelet's gates.
 */
static GPtrArray *
list_policies(const McaGeneration *generation, McaObjectKind kind)
{
    g_autoptr(McaFindings) unrelated = mca_findings_new();
    McaGeneration quiet = *generation;
    quiet.reading = &(McaReading){generation->reading->places, unrelated};
    json_t *feature_gate =
        mca_manifests_get_cluster(generation->manifests, MCA_OBJECT_FEATURE_GATE, quiet.reading);
    g_autoptr(json_t) gates = feature_gate != NULL ? mca_gates_read(&quiet, feature_gate) : NULL;
    GPtrArray *objects = mca_manifests_list(generation->manifests, kind, generation->reading);

    if (json_is_false(json_object_get(gates, GATE))) {
        MCA_FOREACH (json_t, object, objects)
            mca_reading_warn(generation->reading, object, NULL,
                             "ignored, so its images need NO signature: the FeatureGate disables " GATE);
        g_ptr_array_set_size(objects, 0);
    }
    return objects;
}

static void
read_policies(McaImageRules *rules, const McaGeneration *generation, gsize *names)
{
    const McaReading *reading = generation->reading;
    g_autoptr(GPtrArray) of_cluster = list_policies(generation, MCA_OBJECT_CLUSTER_IMAGE_POLICY);
    g_autoptr(GPtrArray) of_namespaces = list_policies(generation, MCA_OBJECT_IMAGE_POLICY);
    g_autoptr(json_t) cluster_scopes = json_object();

    MCA_FOREACH (json_t, object, of_cluster) {
        McaImagePolicy *policy =
            *names <= MCA_MAX_IMAGE_NAMES ? read_policy(rules, object, NULL, names, reading) : NULL;
        if (policy != NULL) {
            json_object_update_missing(cluster_scopes, policy->scopes);
            g_ptr_array_add(rules->policies, policy);
        }
    }
    MCA_FOREACH (json_t, object, of_namespaces) {
        const char *namespace = read_namespace(object, reading);
        g_autoptr(McaImagePolicy) policy =
            *names <= MCA_MAX_IMAGE_NAMES ? read_policy(rules, object, cluster_scopes, names, reading) : NULL;
        if (policy != NULL && namespace != NULL) {
            policy->namespace = namespace;
            g_ptr_array_add(rules->policies, g_steal_pointer(&policy));
        }
    }
}

McaImageRules *
mca_image_rules_read(const McaGeneration *generation)
{
    McaImageRules *rules = g_new0(McaImageRules, 1);
    gsize names = 0;

    rules->policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    rules->admitted = json_object();
    rules->mirror_objects = json_array();
    rules->sources =
        mca_mirrors_read(generation->manifests, rules->mirror_objects, &names, generation->reading);
    read_image(rules, generation, &names);
    spare_releases(rules, generation);
    read_policies(rules, generation, &names);

    if (names > MCA_MAX_IMAGE_NAMES)
        mca_findings_refuse(
            generation->reading->findings, MCA_ERROR_INVALID_CONFIG,
            "the image policies, the mirrors and the Image have more than %d names in all; use "
            "fewer, and wider ones",
            MCA_MAX_IMAGE_NAMES);
    return rules;
}

void
mca_image_rules_free(McaImageRules *rules)
{
    g_ptr_array_unref(rules->policies);
    json_decref(rules->allowed);
    json_decref(rules->blocked);
    json_decref(rules->insecure);
    json_decref(rules->search);
    json_decref(rules->admitted);
    json_decref(rules->sources);
    json_decref(rules->mirror_objects);
    g_free(rules);
}
