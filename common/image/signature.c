#include "common/image/signature.h"

#include "common/collections.h"
#include "common/error.h"

#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/params.h>
#include <openssl/pem.h>

#define LAYER_TYPE "application/vnd.dev.cosign.simplesigning.v1+json"
#define VALUE_ANNOTATION "dev.cosignproject.cosign/signature"
#define CLAIM_TYPE "cosign container image signature"
#define MAX_PAYLOAD_BYTES (64 * MCA_KIB)

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

struct McaPublicKey {
    EVP_PKEY *key;
};

static void
signature_free(gpointer data)
{
    McaSignature *signature = data;
    g_clear_pointer(&signature->blob, mca_oci_blob_free);
    g_clear_pointer(&signature->payload, g_bytes_unref);
    g_free(signature->value);
    g_free(signature);
}

GPtrArray *
mca_signatures_new(void)
{
    return g_ptr_array_new_with_free_func(signature_free);
}

static McaSignature *
add_signature(GPtrArray *signatures, const char *value)
{
    McaSignature *signature = g_new0(McaSignature, 1);
    signature->value = g_strdup(value);
    g_ptr_array_add(signatures, signature);
    return signature;
}

char *
mca_signatures_get_tag(const char *digest)
{
    return g_strdelimit(g_strconcat(digest, ".sig", NULL), ":", '-');
}

gboolean
mca_signatures_add_listed(GPtrArray *signatures, GBytes *manifest, GError **error)
{
    g_autoptr(json_t) root = mca_json_load(manifest, NULL);
    const json_t *layers = mca_json_get(root, "layers");
    if (!json_is_array(layers))
        return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                        "what lists them is no image manifest; sign the image again");

    guint limit = signatures->len + MCA_MAX_SIGNATURES;
    for (size_t i = json_array_size(layers); i > 0 && signatures->len < limit; i--) {
        const json_t *layer = json_array_get(layers, i - 1);
        const char *value =
            json_string_value(json_object_get(mca_json_get(layer, "annotations"), VALUE_ANNOTATION));
        g_autoptr(McaOciBlob) blob = mca_oci_descriptor_read(layer, "a signature", NULL);
        if (g_strcmp0(mca_json_get_string(layer, "mediaType"), LAYER_TYPE) == 0 && value != NULL &&
            blob != NULL && blob->size <= MAX_PAYLOAD_BYTES)
            add_signature(signatures, value)->blob = g_steal_pointer(&blob);
    }
    return TRUE;
}

GBytes *
mca_signatures_dump(const GPtrArray *signatures)
{
    g_autoptr(json_t) list = json_array();
    MCA_FOREACH (const McaSignature, signature, signatures) {
        g_autofree char *payload =
            g_base64_encode(g_bytes_get_data(signature->payload, NULL), g_bytes_get_size(signature->payload));
        json_array_append_new(list, json_pack("{ss ss}", "payload", payload, "value", signature->value));
    }
    return mca_json_dump(list, JSON_COMPACT);
}

GPtrArray *
mca_signatures_load(GBytes *bytes)
{
    GPtrArray *signatures = mca_signatures_new();
    g_autoptr(json_t) list = mca_json_load(bytes, NULL);
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        const char *payload = mca_json_get_string(item, "payload");
        const char *value = mca_json_get_string(item, "value");
        if (payload == NULL || value == NULL)
            continue;
        gsize size;
        guchar *data = g_base64_decode(payload, &size);
        add_signature(signatures, value)->payload = g_bytes_new_take(data, size);
    }
    return signatures;
}

McaPublicKey *
mca_public_key_parse(GBytes *pem)
{
    g_autoptr(BIO) input = BIO_new_mem_buf(g_bytes_get_data(pem, NULL), (int)g_bytes_get_size(pem));
    /* With no passphrase given, OpenSSL would ask the terminal about an encrypted key. */
    g_autoptr(EVP_PKEY) key = input != NULL ? PEM_read_bio_PUBKEY(input, NULL, NULL, "") : NULL;
    ERR_clear_error();
    if (key == NULL ||
        !(EVP_PKEY_is_a(key, "EC") || EVP_PKEY_is_a(key, "RSA") || EVP_PKEY_is_a(key, "ED25519")))
        return NULL;

    McaPublicKey *public_key = g_new0(McaPublicKey, 1);
    public_key->key = g_steal_pointer(&key);
    return public_key;
}

void
mca_public_key_free(McaPublicKey *key)
{
    EVP_PKEY_free(key->key);
    g_free(key);
}

static gboolean
verify(EVP_PKEY *key, const char *hash, const OSSL_PARAM *variant, const McaSignature *signature)
{
    gsize size;
    g_autofree guchar *value = g_base64_decode(signature->value, &size);
    g_autoptr(EVP_MD_CTX) context = EVP_MD_CTX_new();

    gboolean valid = context != NULL &&
                     EVP_DigestVerifyInit_ex(context, NULL, hash, NULL, NULL, key, variant) == 1 &&
                     EVP_DigestVerify(context, value, size, g_bytes_get_data(signature->payload, NULL),
                                      g_bytes_get_size(signature->payload)) == 1;
    /* libcurl would take what is left here for the cause of its own next failure. */
    ERR_clear_error();
    return valid;
}

gboolean
mca_public_key_verify(const McaPublicKey *key, const McaSignature *signature)
{
    if (!EVP_PKEY_is_a(key->key, "ED25519"))
        return verify(key->key, "SHA256", NULL, signature);

    /* cosign 3 uses this variant. Before 3.2, OpenSSL ignores the parameter. */
    char name[] = "Ed25519ph";
    const OSSL_PARAM prehashed[] = {OSSL_PARAM_utf8_string("instance", name, sizeof name - 1),
                                    OSSL_PARAM_END};
    return verify(key->key, NULL, NULL, signature) || verify(key->key, NULL, prehashed, signature);
}

McaSignedClaim *
mca_signed_claim_parse(GBytes *payload)
{
    g_autoptr(json_t) root =
        json_loadb(g_bytes_get_data(payload, NULL), g_bytes_get_size(payload), JSON_REJECT_DUPLICATES, NULL);
    const char *type, *digest, *identity;
    json_t *optional;

    if (json_unpack_ex(root, NULL, JSON_STRICT, "{s{ss s{ss} s{ss}} so}", "critical", "type", &type, "image",
                       "docker-manifest-digest", &digest, "identity", "docker-reference", &identity,
                       "optional", &optional) != 0 ||
        !g_str_equal(type, CLAIM_TYPE) || !(json_is_null(optional) || json_is_object(optional)))
        return NULL;

    McaSignedClaim *claim = g_new0(McaSignedClaim, 1);
    claim->digest = g_strdup(digest);
    claim->identity = g_strdup(identity);
    return claim;
}

void
mca_signed_claim_free(McaSignedClaim *claim)
{
    g_free(claim->digest);
    g_free(claim->identity);
    g_free(claim);
}
