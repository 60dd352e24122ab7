/* containers-policy.json(5). */
#pragma once

#include "common/image/image-ref.h"

#define MCA_TRUST_POLICY_FILE "/etc/containers/policy.json"

typedef enum {
    MCA_REQUIRE_NOTHING,
    MCA_REQUIRE_REJECTION,
    MCA_REQUIRE_SIGNATURE,
    MCA_REQUIRE_UNSUPPORTED,
} McaRequirementType;

typedef enum {
    MCA_IDENTITY_REPO_DIGEST_OR_EXACT,
    MCA_IDENTITY_MATCH_EXACT,
    MCA_IDENTITY_MATCH_REPOSITORY,
    MCA_IDENTITY_EXACT_REFERENCE,
    MCA_IDENTITY_EXACT_REPOSITORY,
    MCA_IDENTITY_REMAP,
} McaIdentityRule;

typedef struct {
    McaRequirementType type;
    char *unsupported;    /* the type or the field that cannot be checked */
    GPtrArray *key_paths; /* a signature by any key of these two will do */
    GPtrArray *key_data;  /* GBytes, in PEM */
    McaIdentityRule rule;
    char *name;   /* the rule's dockerReference, dockerRepository or signedPrefix */
    char *prefix; /* what the signedPrefix replaces */
} McaRequirement;

typedef struct McaTrustPolicy McaTrustPolicy;

/* Fails with MCA_ERROR_IMAGE_NOT_TRUSTED. A requirement of an unknown kind is no failure: it is kept as
 * unsupported, and so stops only the images that it applies to. */
McaTrustPolicy *mca_trust_policy_parse(GBytes *bytes, GError **error);
void mca_trust_policy_free(McaTrustPolicy *policy);

/* The one list of McaRequirement that applies to @ref. *@place says where it stands, for messages. */
GPtrArray *mca_trust_policy_select(const McaTrustPolicy *policy, const McaImageRef *ref, char **place);

const char *mca_identity_rule_name(McaIdentityRule rule);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaTrustPolicy, mca_trust_policy_free)
