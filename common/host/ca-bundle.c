#include "common/host/ca-bundle.h"

#include "common/document/yaml-writer.h"
#include "common/error.h"
#include "common/text.h"

#include <openssl/x509.h>
#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"
#define DATA_FIELD "certificate-authority-data"

static GBytes *
decode(const char *base64)
{
    gsize size;
    guchar *data = g_base64_decode(base64, &size);
    return g_bytes_new_take(data, size);
}

/* Each certificate in DER, so that line breaks make no difference. One with no end is empty. */
static GPtrArray *
split(GBytes *bundle)
{
    GPtrArray *certificates = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    g_autofree char *text = mca_text_from_bytes(bundle);
    g_auto(GStrv) parts = g_strsplit(text, BEGIN, -1);

    for (guint i = 1; parts[0] != NULL && parts[i] != NULL; i++) {
        char *end = strstr(parts[i], END);
        *(end != NULL ? end : parts[i]) = '\0';
        g_ptr_array_add(certificates, decode(parts[i]));
    }
    return certificates;
}

static gboolean
is_certificate(GBytes *der)
{
    gsize size;
    const guchar *data = g_bytes_get_data(der, &size);
    X509 *certificate = size > 0 ? d2i_X509(NULL, &data, (long)size) : NULL;
    gboolean sound = certificate != NULL;

    X509_free(certificate);
    return sound;
}

gboolean
mca_ca_bundle_check(GBytes *bundle, GError **error)
{
    g_autoptr(GPtrArray) certificates = split(bundle);

    for (guint i = 0; i < certificates->len; i++)
        if (!is_certificate(certificates->pdata[i]))
            return mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "certificate %u is damaged", i + 1);
    return certificates->len > 0 || mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "has no certificate in PEM");
}

gboolean
mca_ca_bundle_has_all(GBytes *trusted, GBytes *bundle)
{
    g_autoptr(GPtrArray) old = split(trusted);
    g_autoptr(GPtrArray) new = split(bundle);

    for (guint i = 0; i < new->len; i++)
        if (!g_ptr_array_find_with_equal_func(old, new->pdata[i], g_bytes_equal, NULL))
            return FALSE;
    return TRUE;
}

static json_t *
get_first_cluster(const json_t *kubeconfig)
{
    return mca_json_get(json_array_get(mca_json_get(kubeconfig, "clusters"), 0), "cluster");
}

GBytes *
mca_ca_bundle_get_from_kubeconfig(const json_t *kubeconfig)
{
    const char *data = mca_json_get_string(get_first_cluster(kubeconfig), DATA_FIELD);
    return data != NULL ? decode(data) : NULL;
}

GBytes *
mca_ca_bundle_put_in_kubeconfig(GBytes *bundle, json_t *kubeconfig)
{
    g_autofree char *encoded = g_base64_encode(g_bytes_get_data(bundle, NULL), g_bytes_get_size(bundle));

    json_object_set_new(get_first_cluster(kubeconfig), DATA_FIELD, json_string(encoded));
    char *text = mca_yaml_write(kubeconfig);
    return g_bytes_new_take(text, strlen(text));
}
