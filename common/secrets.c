#include "common/secrets.h"

#include <string.h>

#define MAX_NAME_REST_BYTES 40
#define MAX_USER_INFO_BYTES 1024

gboolean
mca_path_may_be_secret(const char *path)
{
    static const char *const endings[] = {"/kubelet/config.json",
                                          "/.docker/config.json",
                                          "auth.json",
                                          ".key",
                                          ".keys",
                                          "shadow",
                                          "kubeconfig",
                                          "token",
                                          "password",
                                          "credentials",
                                          ".netrc",
                                          "htpasswd"};
    static const char *const parts[] = {"secret", "/private/", "/credstore"};

    for (gsize i = 0; i < G_N_ELEMENTS(endings); i++)
        if (g_str_has_suffix(path, endings[i]))
            return TRUE;
    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++)
        if (strstr(path, parts[i]) != NULL)
            return TRUE;
    return FALSE;
}

/* "_FILE = x" and "\": x" both go on to a value. */
static gboolean
is_assigned(const char *rest)
{
    for (guint i = 0; i < MAX_NAME_REST_BYTES && (g_ascii_isalnum(*rest) || *rest == '_' || *rest == '-');
         i++)
        rest++;
    rest += strspn(rest, "\"' \t");
    return *rest == '=' || *rest == ':';
}

static gboolean
is_option_value(const char *rest)
{
    return *rest == ' ' || *rest == '\t';
}

/* What follows "://". */
static gboolean
is_user_info(const char *rest)
{
    for (guint i = 0; i < MAX_USER_INFO_BYTES && g_ascii_isgraph(*rest) && *rest != '/' && *rest != '@'; i++)
        rest++;
    return *rest == '@';
}

/* What follows the first $ of crypt(5)'s "$6$", "$y$" or "$2b$". */
static gboolean
is_hash(const char *rest)
{
    static const char *const methods[] = {"1$", "2a$", "2b$", "2y$", "5$", "6$", "7$", "y$", "gy$", "apr1$"};

    for (gsize i = 0; i < G_N_ELEMENTS(methods); i++)
        if (strncmp(rest, methods[i], strlen(methods[i])) == 0)
            return TRUE;
    return FALSE;
}

static const struct {
    const char *start;
    gboolean (*confirm)(const char *rest); /* or NULL */
} signs[] = {
    {"private key"},
    {"\"auths\""},
    {"bearer "},
    {"authorization: basic "},
    {"kind: secret"},
    {"pass", is_assigned},
    {"secret", is_assigned},
    {"token", is_assigned},
    {"psk", is_assigned},
    {"key-data", is_assigned},
    {"_key", is_assigned},
    {"apikey", is_assigned},
    {"privatekey", is_assigned},
    {"\"auth\"", is_assigned},
    {"--password", is_option_value},
    {"--token", is_option_value},
    {"://", is_user_info},
    {"$", is_hash},
};

gboolean
mca_text_may_be_secret(const char *text)
{
    g_autofree char *lower = g_ascii_strdown(text, -1);

    for (gsize i = 0; i < G_N_ELEMENTS(signs); i++) {
        gsize length = strlen(signs[i].start);
        for (const char *at = lower; (at = strstr(at, signs[i].start)) != NULL; at += length)
            if (signs[i].confirm == NULL || signs[i].confirm(at + length))
                return TRUE;
    }
    return FALSE;
}

gboolean
mca_line_sets_environment(const char *line)
{
    static const char *const keys[] = {"Environment",      "DefaultEnvironment",     "ManagerEnvironment",
                                       "SetCredential",    "SetCredentialEncrypted", "StandardInputText",
                                       "StandardInputData"};

    line += strspn(line, " \t#;");
    for (gsize i = 0; i < G_N_ELEMENTS(keys); i++) {
        gsize length = strlen(keys[i]);
        if (strncmp(line, keys[i], length) == 0 && line[length + strspn(line + length, " \t")] == '=')
            return TRUE;
    }
    return FALSE;
}
