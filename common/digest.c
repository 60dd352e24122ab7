#include "common/digest.h"

#include <openssl/evp.h>

struct McaDigest {
    EVP_MD_CTX *context;
};

McaDigest *
mca_digest_new(const char *algorithm)
{
    McaDigest *digest = g_new0(McaDigest, 1);
    const EVP_MD *method = g_str_equal(algorithm, "sha512") ? EVP_sha512() : EVP_sha256();

    digest->context = EVP_MD_CTX_new();
    if (digest->context == NULL || !EVP_DigestInit_ex(digest->context, method, NULL))
        g_error("OpenSSL cannot compute %s", algorithm);
    return digest;
}

void
mca_digest_free(McaDigest *digest)
{
    EVP_MD_CTX_free(digest->context);
    g_free(digest);
}

void
mca_digest_update(McaDigest *digest, const void *data, gsize size)
{
    EVP_DigestUpdate(digest->context, data, size);
}

char *
mca_digest_finish(McaDigest *digest)
{
    static const char digits[] = "0123456789abcdef";
    guchar raw[EVP_MAX_MD_SIZE];
    guint size = 0;

    EVP_DigestFinal_ex(digest->context, raw, &size);
    char *hex = g_malloc0(2 * (gsize)size + 1);
    for (gsize i = 0; i < size; i++) {
        hex[2 * i] = digits[raw[i] >> 4];
        hex[2 * i + 1] = digits[raw[i] & 0xf];
    }
    return hex;
}

char *
mca_digest_bytes(const char *algorithm, GBytes *bytes)
{
    g_autoptr(McaDigest) digest = mca_digest_new(algorithm);
    mca_digest_update(digest, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    return mca_digest_finish(digest);
}
