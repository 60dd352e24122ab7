#include "policy/os/image-trust.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/image/signature.h"
#include "common/image/trust-policy.h"

#include <string.h>

#define REFUSAL MCA_ERROR_IMAGE_NOT_TRUSTED

/* A requirement for a signature, worked out for one image. */
typedef struct {
    GPtrArray *keys; /* McaPublicKey */
    McaIdentityRule rule;
    char *identity;      /* in normal form: a repository, or a reference with its tag or digest */
    gboolean any_in_it;  /* @identity is a repository */
    gboolean needs_name; /* the signed identity must have a tag or digest */
} Demand;

struct McaImageTrust {
    char *place;
    GPtrArray *demands;
};

static void
demand_free(gpointer data)
{
    Demand *demand = data;
    g_ptr_array_unref(demand->keys);
    g_free(demand->identity);
    g_free(demand);
}

/* Parsing would take such a name for one with the tag "latest". */
static gboolean
is_repository_alone(const char *name)
{
    const char *slash = strrchr(name, '/');
    return strpbrk(slash != NULL ? slash : name, ":@") == NULL;
}

static char *
remap(const McaRequirement *requirement, const char *name)
{
    /* A host with a port is another host, so the prefix cannot end at that colon. */
    g_autofree char *host = g_strndup(name, strcspn(name, "/"));
    gsize length = strlen(requirement->prefix);
    if (!g_str_has_prefix(name, requirement->prefix) || length < strlen(host) ||
        strchr("/:@", name[length]) == NULL)
        return g_strdup(name);
    return g_strconcat(requirement->name, name + length, NULL);
}

static char *
choose_name(const McaRequirement *requirement, const McaImageRef *ref, GError **error)
{
    McaIdentityRule rule = requirement->rule;
    if (rule == MCA_IDENTITY_EXACT_REFERENCE && is_repository_alone(requirement->name))
        return mca_null(mca_fail(error, REFUSAL,
                                 "dockerReference has no tag or digest; add one, or use exactRepository"));
    if (rule == MCA_IDENTITY_EXACT_REFERENCE || rule == MCA_IDENTITY_EXACT_REPOSITORY)
        return g_strdup(requirement->name);
    if (mca_image_ref_is_layout(ref))
        return mca_null(mca_fail(error, REFUSAL,
                                 "an image in a directory has no name for %s to match; set signedIdentity to "
                                 "exactRepository or exactReference",
                                 mca_identity_rule_name(rule)));

    g_autofree char *name = mca_image_ref_to_string(ref);
    return rule == MCA_IDENTITY_REMAP ? remap(requirement, name) : g_steal_pointer(&name);
}

static gboolean
set_identity(Demand *demand, const McaRequirement *requirement, const McaImageRef *ref, GError **error)
{
    g_autofree char *name = choose_name(requirement, ref, error);
    if (name == NULL)
        return FALSE;
    g_autoptr(GError) cause = NULL;
    g_autoptr(McaImageRef) wanted = mca_image_ref_parse(name, &cause);
    if (wanted == NULL)
        return mca_fail(error, REFUSAL, "signedIdentity: %s", cause->message);

    McaIdentityRule rule = requirement->rule;
    gboolean follows_pull = rule == MCA_IDENTITY_REPO_DIGEST_OR_EXACT || rule == MCA_IDENTITY_REMAP;
    demand->rule = rule;
    demand->needs_name = rule != MCA_IDENTITY_MATCH_REPOSITORY && rule != MCA_IDENTITY_EXACT_REPOSITORY;
    demand->any_in_it = !demand->needs_name || (follows_pull && wanted->digest != NULL);
    demand->identity =
        demand->any_in_it ? mca_image_ref_get_repository(wanted) : mca_image_ref_to_string(wanted);
    return TRUE;
}

static gboolean
add_key(Demand *demand, GBytes *pem, const char *what, GError **error)
{
    McaPublicKey *key = mca_public_key_parse(pem);
    if (key == NULL)
        return mca_fail(
            error, REFUSAL,
            "%s is no ECDSA, RSA or Ed25519 public key in PEM; use what `cosign public-key` prints", what);
    g_ptr_array_add(demand->keys, key);
    return TRUE;
}

static gboolean
add_key_file(Demand *demand, McaTree *host, const char *path, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(host, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return FALSE;
    if (file->contents == NULL)
        return mca_fail(error, REFUSAL, "the key %s is missing; add that file to the config", path);
    return add_key(demand, file->contents, path, error);
}

static gboolean
add_demand(McaImageTrust *trust, McaTree *host, const McaRequirement *requirement, const McaImageRef *ref,
           GError **error)
{
    Demand *demand = g_new0(Demand, 1);
    demand->keys = g_ptr_array_new_with_free_func((GDestroyNotify)mca_public_key_free);
    g_ptr_array_add(trust->demands, demand);

    MCA_FOREACH (const char, path, requirement->key_paths)
        if (!add_key_file(demand, host, path, error))
            return FALSE;
    MCA_FOREACH (GBytes, pem, requirement->key_data)
        if (!add_key(demand, pem, "keyData, once decoded from base64,", error))
            return FALSE;
    return set_identity(demand, requirement, ref, error);
}

static gboolean
add_requirement(McaImageTrust *trust, McaTree *host, const McaRequirement *requirement,
                const McaImageRef *ref, GError **error)
{
    if (requirement->type == MCA_REQUIRE_REJECTION)
        return mca_fail(error, REFUSAL, "it rejects the image; allow the image there, or name another");
    if (requirement->type == MCA_REQUIRE_UNSUPPORTED)
        return mca_fail(
            error, REFUSAL,
            "it requires %s, which cannot be checked; for this image, require sigstoreSigned with "
            "public keys alone",
            requirement->unsupported);
    return requirement->type == MCA_REQUIRE_NOTHING || add_demand(trust, host, requirement, ref, error);
}

/* Only a path with nothing at all means that there is no policy. A broken link must not switch it off. */
static gboolean
read_policy(McaTree *host, McaTrustPolicy **policy, GError **error)
{
    g_autofree char *path = mca_tree_resolve(host, MCA_TRUST_POLICY_FILE, MCA_RESOLVE_PARENTS, error);
    g_autoptr(McaInode) found = path != NULL ? mca_tree_lookup(host, path, MCA_LOOKUP_METADATA, error) : NULL;
    if (found == NULL || found->type == MCA_INODE_ABSENT)
        return found != NULL;

    g_autoptr(McaInode) file = mca_tree_follow(host, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return FALSE;
    if (file->contents == NULL)
        return mca_fail(error, REFUSAL, "it is %s that leads to no file; put the policy there",
                        mca_inode_describe(found));
    return (*policy = mca_trust_policy_parse(file->contents, error)) != NULL;
}

McaImageTrust *
mca_image_trust_new(McaTree *host, const McaImageRef *ref, GError **error)
{
    g_autoptr(McaImageTrust) trust = g_new0(McaImageTrust, 1);
    trust->demands = g_ptr_array_new_with_free_func(demand_free);

    g_autoptr(McaTrustPolicy) policy = NULL;
    if (!read_policy(host, &policy, error))
        return mca_null(mca_prefix_error(error, MCA_TRUST_POLICY_FILE));
    if (policy == NULL)
        return g_steal_pointer(&trust);

    const GPtrArray *requirements = mca_trust_policy_select(policy, ref, &trust->place);
    MCA_FOREACH (const McaRequirement, requirement, requirements)
        if (!add_requirement(trust, host, requirement, ref, error))
            return mca_null(mca_prefix_error(error, MCA_TRUST_POLICY_FILE ": %s", trust->place));
    return g_steal_pointer(&trust);
}

void
mca_image_trust_free(McaImageTrust *trust)
{
    g_free(trust->place);
    g_ptr_array_unref(trust->demands);
    g_free(trust);
}

gboolean
mca_image_trust_needs_signatures(const McaImageTrust *trust)
{
    return trust->demands->len > 0;
}

static gboolean
check_identity(const Demand *demand, const char *identity, GError **error)
{
    const char *rule = mca_identity_rule_name(demand->rule);
    if (demand->needs_name && is_repository_alone(identity))
        return mca_fail(
            error, REFUSAL,
            "the signature names %.300s with no tag or digest, which %s does not accept; set "
            "signedIdentity to matchRepository or exactRepository, or sign with --sign-container-identity",
            identity, rule);

    g_autoptr(McaImageRef) ref = mca_image_ref_parse(identity, NULL);
    g_autofree char *normal = NULL;
    if (ref != NULL)
        normal = demand->any_in_it ? mca_image_ref_get_repository(ref) : mca_image_ref_to_string(ref);
    if (g_strcmp0(normal, demand->identity) == 0)
        return TRUE;
    return mca_fail(error, REFUSAL,
                    "the signature names %.300s, and %s asks for %s; sign the image under that name, or "
                    "change signedIdentity",
                    identity, rule, demand->identity);
}

static gboolean
check_claim(const Demand *demand, GBytes *payload, const char *const *digests, GError **error)
{
    g_autoptr(McaSignedClaim) claim = mca_signed_claim_parse(payload);
    if (claim == NULL)
        return mca_fail(error, REFUSAL,
                        "what the key has signed does not describe an image; sign it with `cosign sign`");
    if (!g_strv_contains(digests, claim->digest))
        return mca_fail(error, REFUSAL, "the signature is for another image, %.140s; sign this one, %s",
                        claim->digest, digests[0]);
    return check_identity(demand, claim->identity, error);
}

static gboolean
is_by_any(const GPtrArray *keys, const McaSignature *signature)
{
    MCA_FOREACH (const McaPublicKey, key, keys)
        if (mca_public_key_verify(key, signature))
            return TRUE;
    return FALSE;
}

static gboolean
check_demand(const Demand *demand, const GPtrArray *signatures, const char *const *digests, GError **error)
{
    if (signatures->len == 0)
        return mca_fail(
            error, REFUSAL,
            "a signature is required, and %s has none; sign it with `cosign sign --key`, from cosign 3 on "
            "with --new-bundle-format=false --use-signing-config=false, since bundles are not read",
            digests[0]);

    g_autoptr(GError) nearest = NULL;
    MCA_FOREACH (const McaSignature, signature, signatures)
        if (is_by_any(demand->keys, signature) &&
            check_claim(demand, signature->payload, digests, nearest == NULL ? &nearest : NULL))
            return TRUE;
    return mca_fail(error, REFUSAL, "%s",
                    nearest != NULL ? nearest->message
                                    : "the image is signed, but not by a key that is required there; sign it "
                                      "with one, or list the key that was used");
}

gboolean
mca_image_trust_judge(const McaImageTrust *trust, const GPtrArray *signatures, const char *const *digests,
                      GError **error)
{
    MCA_FOREACH (const Demand, demand, trust->demands)
        if (!check_demand(demand, signatures, digests, error))
            return mca_prefix_error(error, MCA_TRUST_POLICY_FILE ": %s", trust->place);
    return TRUE;
}
