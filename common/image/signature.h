/* cosign's signatures in the "simple signing" format, and the public keys that check them. */
#pragma once

#include "common/image/oci.h"

#define MCA_MAX_SIGNATURES 128 /* of one digest; the newest count */

typedef struct {
    McaOciBlob *blob; /* where the payload is; NULL in one that was loaded */
    GBytes *payload;  /* NULL until it is fetched */
    char *value;      /* in base64 */
} McaSignature;

/* What a payload says. */
typedef struct {
    char *digest;
    char *identity;
} McaSignedClaim;

typedef struct McaPublicKey McaPublicKey;

/* An empty array for McaSignature. */
GPtrArray *mca_signatures_new(void);

/* The tag under which the signatures of @digest are kept. */
char *mca_signatures_get_tag(const char *digest);

/* Adds the signatures that the @manifest at that tag lists, without their payloads. */
gboolean mca_signatures_add_listed(GPtrArray *signatures, GBytes *manifest, GError **error);

/* To and from a cache. What cannot be loaded is left out. */
GBytes *mca_signatures_dump(const GPtrArray *signatures);
GPtrArray *mca_signatures_load(GBytes *bytes);

/* NULL unless @pem holds an ECDSA, RSA or Ed25519 public key. */
McaPublicKey *mca_public_key_parse(GBytes *pem);
void mca_public_key_free(McaPublicKey *key);
gboolean mca_public_key_verify(const McaPublicKey *key, const McaSignature *signature);

/* NULL unless @payload is exactly of the form that signs an image. */
McaSignedClaim *mca_signed_claim_parse(GBytes *payload);
void mca_signed_claim_free(McaSignedClaim *claim);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPublicKey, mca_public_key_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaSignedClaim, mca_signed_claim_free)
