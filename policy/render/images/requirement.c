#include "policy/render/images/requirement.h"

#include "common/config/manifests.h"
#include "common/image/signature.h"
#include "policy/render/images/scope.h"

#include <string.h>

#define ROOT "policy.rootOfTrust."
#define IDENTITY "policy.signedIdentity."
#define MAX_PEM_BYTES 8192 /* in base64; these are the limits of the objects' schema */
#define MAX_URL_BYTES 2048
#define MAX_ADDRESS_BYTES 320

/* clang-format off */
static const McaField public_key_fields[] = {
    {"keyData", MCA_FIELD_STRING},
    {"rekorKeyData", MCA_FIELD_STRING},
    {NULL},
};

static const McaField fulcio_subject_fields[] = {
    {"oidcIssuer", MCA_FIELD_STRING},
    {"signedEmail", MCA_FIELD_STRING},
    {NULL},
};

static const McaField fulcio_fields[] = {
    {"fulcioCAData", MCA_FIELD_STRING},
    {"fulcioSubject", MCA_FIELD_OBJECT, fulcio_subject_fields},
    {"rekorKeyData", MCA_FIELD_STRING},
    {NULL},
};

static const McaField pki_subject_fields[] = {
    {"email", MCA_FIELD_STRING},
    {"hostname", MCA_FIELD_STRING},
    {NULL},
};

static const McaField pki_fields[] = {
    {"caRootsData", MCA_FIELD_STRING},
    {"caIntermediatesData", MCA_FIELD_STRING},
    {"pkiCertificateSubject", MCA_FIELD_OBJECT, pki_subject_fields},
    {NULL},
};

static const McaField root_fields[] = {
    {"policyType", MCA_FIELD_STRING},
    {"publicKey", MCA_FIELD_OBJECT, public_key_fields},
    {"fulcioCAWithRekor", MCA_FIELD_OBJECT, fulcio_fields},
    {"pki", MCA_FIELD_OBJECT, pki_fields},
    {NULL},
};

static const McaField exact_fields[] = {
    {"repository", MCA_FIELD_STRING},
    {NULL},
};

static const McaField remap_fields[] = {
    {"prefix", MCA_FIELD_STRING},
    {"signedPrefix", MCA_FIELD_STRING},
    {NULL},
};

static const McaField identity_fields[] = {
    {"matchPolicy", MCA_FIELD_STRING},
    {"exactRepository", MCA_FIELD_OBJECT, exact_fields},
    {"remapIdentity", MCA_FIELD_OBJECT, remap_fields},
    {NULL},
};

static const McaField policy_fields[] = {
    {"rootOfTrust", MCA_FIELD_OBJECT, root_fields},
    {"signedIdentity", MCA_FIELD_OBJECT, identity_fields},
    {NULL},
};

static const McaField spec_fields[] = {
    {"scopes", MCA_FIELD_STRINGS},
    {"policy", MCA_FIELD_OBJECT, policy_fields},
    {NULL},
};
/* clang-format on */

typedef struct {
    json_t *spec;
    const McaReading *reading;
} Policy;

typedef enum {
    OPTIONAL,
    REQUIRED
} Need;

/* One value of a field that chooses which of its siblings is set. A table ends with a NULL name. */
typedef struct {
    const char *name;
    const char *member; /* or NULL */
    json_t *(*read)(const Policy *policy);
} Choice;

/* Points at @field, or at the nearest of its parents that is there. Returns NULL. */
static json_t *
refuse(const Policy *policy, const char *field, const char *complaint)
{
    g_autofree char *path = g_strdup(field);
    for (char *dot; mca_json_get(policy->spec, path) == NULL && (dot = strrchr(path, '.')) != NULL;)
        *dot = '\0';
    return mca_null(mca_reading_refuse(policy->reading, MCA_ERROR_INVALID_CONFIG,
                                       mca_json_get(policy->spec, path), policy->spec, "spec.%s %s", field,
                                       complaint));
}

static json_t *
read_text(const Policy *policy, const char *field, Need need, gsize max_bytes, const char *pattern,
          const char *what)
{
    const char *text = mca_json_get_string(policy->spec, field);
    if (text == NULL && need == OPTIONAL)
        return NULL;
    if (text != NULL && strlen(text) <= max_bytes && g_regex_match_simple(pattern, text, 0, 0))
        return mca_json_get(policy->spec, field);

    g_autofree char *complaint = g_strdup_printf("is %s; give %s, in at most %zu bytes",
                                                 text == NULL ? "missing" : "unusable", what, max_bytes);
    return refuse(policy, field, complaint);
}

/* Returns a new string, without the line breaks that base64(1) makes. @label is that of the PEM block. */
static json_t *
read_pem(const Policy *policy, const char *field, Need need, const char *label)
{
    g_autofree char *what = g_strdup_printf("a PEM file with a %s, encoded by `base64 -w0`", label);
    json_t *value =
        read_text(policy, field, need, MAX_PEM_BYTES, "^[A-Za-z0-9+/\\r\\n]*+[=\\r\\n]*+\\z", what);
    if (value == NULL)
        return NULL;

    gsize size;
    g_autofree guchar *data = g_base64_decode(json_string_value(value), &size);
    g_autofree char *pem = g_strndup(size > 0 ? (const char *)data : "", size);
    g_autofree char *begin = g_strdup_printf("-----BEGIN %s-----", label);
    g_autofree char *end = g_strdup_printf("-----END %s-----", label);
    if (!g_str_has_prefix(pem, begin) || !g_str_has_suffix(g_strchomp(pem), end)) {
        g_autofree char *complaint = g_strdup_printf("does not hold what it should; give %s", what);
        return refuse(policy, field, complaint);
    }

    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    g_autoptr(McaPublicKey) key = mca_public_key_parse(bytes);
    if (key == NULL && g_str_equal(label, "PUBLIC KEY"))
        mca_reading_warn(policy->reading, value, NULL,
                         "spec.%s is no ECDSA, RSA or Ed25519 key, so no image will pass; copy it again",
                         field);

    g_autofree char *encoded = g_base64_encode(data, size);
    return json_string(encoded);
}

static json_t *
read_address(const Policy *policy, const char *field, Need need)
{
    return read_text(policy, field, need, MAX_ADDRESS_BYTES, "^\\S+@\\S+\\z", "an email address");
}

static json_t *
read_public_key(const Policy *policy)
{
    json_t *key = read_pem(policy, ROOT "publicKey.keyData", REQUIRED, "PUBLIC KEY");
    json_t *rekor = read_pem(policy, ROOT "publicKey.rekorKeyData", OPTIONAL, "PUBLIC KEY");
    return json_pack("{s:o*, s:o*}", "keyData", key, "rekorPublicKeyData", rekor);
}

static json_t *
read_fulcio(const Policy *policy)
{
    json_t *authority = read_pem(policy, ROOT "fulcioCAWithRekor.fulcioCAData", REQUIRED, "CERTIFICATE");
    json_t *issuer = read_text(policy, ROOT "fulcioCAWithRekor.fulcioSubject.oidcIssuer", REQUIRED,
                               MAX_URL_BYTES, "^[A-Za-z][A-Za-z0-9+.-]*://\\S+\\z", "the issuer's URL");
    json_t *address = read_address(policy, ROOT "fulcioCAWithRekor.fulcioSubject.signedEmail", REQUIRED);
    json_t *rekor = read_pem(policy, ROOT "fulcioCAWithRekor.rekorKeyData", REQUIRED, "PUBLIC KEY");
    return json_pack("{s:{s:o*, s:O*, s:O*}, s:o*}", "fulcio", "caData", authority, "oidcIssuer", issuer,
                     "subjectEmail", address, "rekorPublicKeyData", rekor);
}

static json_t *
read_pki(const Policy *policy)
{
    json_t *roots = read_pem(policy, ROOT "pki.caRootsData", REQUIRED, "CERTIFICATE");
    json_t *intermediates = read_pem(policy, ROOT "pki.caIntermediatesData", OPTIONAL, "CERTIFICATE");
    json_t *address = read_address(policy, ROOT "pki.pkiCertificateSubject.email", OPTIONAL);
    json_t *host =
        read_text(policy, ROOT "pki.pkiCertificateSubject.hostname", OPTIONAL, MCA_MAX_OBJECT_NAME_BYTES,
                  "^(\\*\\.)?[a-z0-9]([a-z0-9.-]*[a-z0-9])?\\z", "a host name in lower case");

    if (mca_json_get_string(policy->spec, ROOT "pki.pkiCertificateSubject.email") == NULL &&
        mca_json_get_string(policy->spec, ROOT "pki.pkiCertificateSubject.hostname") == NULL)
        refuse(policy, ROOT "pki.pkiCertificateSubject", "names nobody; give an email or a hostname");
    return json_pack("{s:{s:o*, s:o*, s:O*, s:O*}}", "pki", "caRootsData", roots, "caIntermediatesData",
                     intermediates, "subjectEmail", address, "subjectHostname", host);
}

static json_t *
read_repository(const Policy *policy, const char *field)
{
    g_autofree char *path = g_strconcat("spec.", field, NULL);
    json_t *value = mca_json_get(policy->spec, field);

    if (value == NULL)
        return refuse(policy, field, "is missing; write HOST[:PORT][/PATH]");
    return mca_scope_check(value, path, MCA_SCOPE_REPOSITORY, policy->reading) ? value : NULL;
}

static json_t *
read_usual_identity(const Policy *policy)
{
    return json_pack("{s:s}", "type", "matchRepoDigestOrExact");
}

static json_t *
read_same_repository(const Policy *policy)
{
    return json_pack("{s:s}", "type", "matchRepository");
}

static json_t *
read_exact_repository(const Policy *policy)
{
    return json_pack("{s:s, s:O*}", "type", "exactRepository", "dockerRepository",
                     read_repository(policy, IDENTITY "exactRepository.repository"));
}

static json_t *
read_remapping(const Policy *policy)
{
    json_t *prefix = read_repository(policy, IDENTITY "remapIdentity.prefix");
    json_t *signed_prefix = read_repository(policy, IDENTITY "remapIdentity.signedPrefix");
    return json_pack("{s:s, s:O*, s:O*}", "type", "remapIdentity", "prefix", prefix, "signedPrefix",
                     signed_prefix);
}

static json_t *
read_choice(const Policy *policy, const char *field, const Choice *choices)
{
    g_autoptr(GString) complaint = g_string_new("is missing or unknown; write one of");
    const Choice *chosen = NULL;

    for (const Choice *choice = choices; choice->name != NULL; choice++) {
        g_string_append_printf(complaint, "%s %s", choice > choices ? "," : "", choice->name);
        if (g_strcmp0(mca_json_get_string(policy->spec, field), choice->name) == 0)
            chosen = choice;
    }
    if (chosen == NULL)
        return refuse(policy, field, complaint->str);

    g_string_printf(complaint, "does not go with %s %s; remove it", strrchr(field, '.') + 1, chosen->name);
    for (const Choice *other = choices; other->name != NULL; other++)
        if (other != chosen && other->member != NULL && mca_json_get(policy->spec, other->member) != NULL)
            refuse(policy, other->member, complaint->str);
    return chosen->read(policy);
}

static json_t *
read_scopes(const Policy *policy)
{
    json_t *list = json_object_get(policy->spec, "scopes");

    if (list == NULL)
        refuse(policy, "scopes", "is missing or empty; list the images that must be signed");
    if (json_array_size(list) > MCA_MAX_POLICY_SCOPES)
        list = refuse(policy, "scopes",
                      "has more than " G_STRINGIFY(
                          MCA_MAX_POLICY_SCOPES) " names; give wider ones, or split the policy");
    return mca_scope_read_list(list, "spec.scopes", MCA_SCOPE_POLICY, policy->reading);
}

json_t *
mca_requirement_read(json_t *object, json_t **scopes, const McaReading *reading)
{
    static const Choice roots[] = {
        {"PublicKey", ROOT "publicKey", read_public_key},
        {"FulcioCAWithRekor", ROOT "fulcioCAWithRekor", read_fulcio},
        {"PKI", ROOT "pki", read_pki},
        {NULL},
    };
    static const Choice identities[] = {
        {"MatchRepoDigestOrExact", NULL, read_usual_identity},
        {"MatchRepository", NULL, read_same_repository},
        {"ExactRepository", IDENTITY "exactRepository", read_exact_repository},
        {"RemapIdentity", IDENTITY "remapIdentity", read_remapping},
        {NULL},
    };
    g_autoptr(McaFindings) findings = mca_findings_new();
    const McaReading own = {reading->places, findings};
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, &own);
    const Policy policy = {spec, &own};

    *scopes = read_scopes(&policy);
    g_autoptr(json_t) root = read_choice(&policy, ROOT "policyType", roots);
    g_autoptr(json_t) identity = mca_json_get(spec, "policy.signedIdentity") != NULL
                                     ? read_choice(&policy, IDENTITY "matchPolicy", identities)
                                     : read_usual_identity(&policy);
    mca_findings_add_all(reading->findings, findings);
    if (!mca_findings_ok(findings))
        return NULL;

    json_t *requirement = json_pack("{s:s}", "type", "sigstoreSigned");
    json_object_update(requirement, root);
    json_object_set(requirement, "signedIdentity", identity);
    return requirement;
}
