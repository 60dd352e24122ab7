#include "policy/render/tls-profile.h"

#define PROFILE "spec.tlsSecurityProfile"

typedef enum {
    MODERN,
    INTERMEDIATE,
    OLD,
    CUSTOM
} Profile;

static const char *const profile_names[] = {"Modern", "Intermediate", "Old", "Custom", NULL};
static const char *const lowest_versions[] = {"VersionTLS13", "VersionTLS12", "VersionTLS10", "VersionTLS11",
                                              NULL};

/* A profile has its own ciphers, and those of the stricter ones. */
static const struct {
    Profile profile;
    const char *name;
    const char *openssl_name;
} ciphers[] = {
    {MODERN, "TLS_AES_128_GCM_SHA256", "TLS_AES_128_GCM_SHA256"},
    {MODERN, "TLS_AES_256_GCM_SHA384", "TLS_AES_256_GCM_SHA384"},
    {MODERN, "TLS_CHACHA20_POLY1305_SHA256", "TLS_CHACHA20_POLY1305_SHA256"},
    {INTERMEDIATE, "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "ECDHE-ECDSA-AES128-GCM-SHA256"},
    {INTERMEDIATE, "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", "ECDHE-RSA-AES128-GCM-SHA256"},
    {INTERMEDIATE, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", "ECDHE-ECDSA-AES256-GCM-SHA384"},
    {INTERMEDIATE, "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", "ECDHE-RSA-AES256-GCM-SHA384"},
    {INTERMEDIATE, "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-ECDSA-CHACHA20-POLY1305"},
    {INTERMEDIATE, "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", "ECDHE-RSA-CHACHA20-POLY1305"},
    {OLD, "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256", "ECDHE-ECDSA-AES128-SHA256"},
    {OLD, "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256", "ECDHE-RSA-AES128-SHA256"},
    {OLD, "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA", "ECDHE-ECDSA-AES128-SHA"},
    {OLD, "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA", "ECDHE-RSA-AES128-SHA"},
    {OLD, "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA", "ECDHE-ECDSA-AES256-SHA"},
    {OLD, "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA", "ECDHE-RSA-AES256-SHA"},
    {OLD, "TLS_RSA_WITH_AES_128_GCM_SHA256", "AES128-GCM-SHA256"},
    {OLD, "TLS_RSA_WITH_AES_256_GCM_SHA384", "AES256-GCM-SHA384"},
    {OLD, "TLS_RSA_WITH_AES_128_CBC_SHA256", "AES128-SHA256"},
    {OLD, "TLS_RSA_WITH_AES_128_CBC_SHA", "AES128-SHA"},
    {OLD, "TLS_RSA_WITH_AES_256_CBC_SHA", "AES256-SHA"},
    {OLD, "TLS_RSA_WITH_3DES_EDE_CBC_SHA", "DES-CBC3-SHA"},
    {CUSTOM, "TLS_ECDHE_RSA_WITH_3DES_EDE_CBC_SHA", "ECDHE-RSA-DES-CBC3-SHA"},
};

static const McaField custom_fields[] = {
    {"minTLSVersion", MCA_FIELD_STRING},
    {"ciphers", MCA_FIELD_STRINGS},
    {NULL},
};

static const McaField profile_fields[] = {
    {"type", MCA_FIELD_STRING},
    {"modern", MCA_FIELD_OBJECT},
    {"intermediate", MCA_FIELD_OBJECT},
    {"old", MCA_FIELD_OBJECT},
    {"custom", MCA_FIELD_OBJECT, custom_fields},
    {NULL},
};

static const char *
translate(const char *cipher)
{
    for (gsize i = 0; i < G_N_ELEMENTS(ciphers); i++)
        if (g_str_equal(cipher, ciphers[i].openssl_name) || g_str_equal(cipher, ciphers[i].name))
            return ciphers[i].name;
    return NULL;
}

static void
apply_custom(json_t *settings, const json_t *profile, const McaReading *reading)
{
    json_t *custom = json_object_get(profile, "custom");
    json_t *given = json_object_get(custom, "ciphers");
    json_t *suites = json_array();
    size_t i;
    json_t *cipher;

    if (mca_json_get_string(custom, "minTLSVersion") == NULL)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, custom, profile,
                           PROFILE ".custom.minTLSVersion is missing; write one such as VersionTLS12");
    else if (mca_schema_choose(custom, "minTLSVersion", PROFILE ".custom", lowest_versions, reading) >= 0)
        json_object_set(settings, "tlsMinVersion", json_object_get(custom, "minTLSVersion"));

    json_array_foreach (given, i, cipher) {
        const char *name = translate(json_string_value(cipher));
        if (name != NULL)
            json_array_append_new(suites, json_string(name));
        else
            mca_reading_warn(reading, cipher, NULL, "cipher %s is left out, since the kubelet has none such",
                             json_string_value(cipher));
    }
    /* To the kubelet, no cipher means all of its defaults. */
    if (given != NULL && json_array_size(suites) == 0)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, given, NULL,
                           PROFILE ".custom.ciphers has none that the kubelet knows; add one such as "
                                   "ECDHE-RSA-AES128-GCM-SHA256");
    json_object_set_new(settings, "tlsCipherSuites", suites);
}

static void
warn_of_other_members(const json_t *given, Profile chosen, const McaReading *reading)
{
    for (Profile each = MODERN; each <= CUSTOM; each++) {
        g_autofree char *key = g_ascii_strdown(profile_names[each], -1);
        json_t *member = mca_json_get(given, key);
        if (member != NULL && each != chosen)
            mca_reading_warn(reading, member, given,
                             PROFILE ".%s is ignored, since the type is %s; write type: %s, or remove it",
                             key, profile_names[chosen], profile_names[each]);
    }
}

void
mca_tls_profile_apply(json_t *settings, const json_t *object, const McaReading *reading)
{
    g_autoptr(json_t) profile =
        mca_schema_filter(profile_fields, 0, mca_json_get(object, PROFILE), PROFILE, reading);
    int type = mca_schema_choose(profile, "type", PROFILE, profile_names, reading);
    Profile chosen = type >= 0 ? (Profile)type : INTERMEDIATE;

    warn_of_other_members(mca_json_get(object, PROFILE), chosen, reading);
    if (chosen == CUSTOM) {
        apply_custom(settings, profile, reading);
        return;
    }

    json_t *suites = json_array();
    for (gsize i = 0; i < G_N_ELEMENTS(ciphers); i++)
        if (ciphers[i].profile <= chosen)
            json_array_append_new(suites, json_string(ciphers[i].name));
    json_object_set_new(settings, "tlsMinVersion", json_string(lowest_versions[chosen]));
    json_object_set_new(settings, "tlsCipherSuites", suites);
}
