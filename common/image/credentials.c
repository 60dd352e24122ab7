#include "common/image/credentials.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/text.h"

#include <string.h>

#define MAX_LOGINS 8 /* tried for one image; a registry may lock an account after more */
#define MAX_NOTES 8  /* in one message */
#define BASE64_PATTERN "\\A[A-Za-z0-9+/\\s]*[=\\s]*\\z"

typedef struct {
    char *key; /* or NULL, if it may concern any registry */
    char *text;
} Note;

struct McaCredentials {
    GPtrArray *entries; /* McaCredential */
    GPtrArray *notes;   /* Note */
};

static void
credential_free(gpointer data)
{
    McaCredential *credential = data;
    g_free(credential->file);
    g_free(credential->key);
    g_free(credential->basic);
    g_free(credential->user);
    g_free(credential->identity_token);
    g_free(credential);
}

static void
note_free(gpointer data)
{
    Note *note = data;
    g_free(note->key);
    g_free(note->text);
    g_free(note);
}

McaCredentials *
mca_credentials_new(void)
{
    McaCredentials *credentials = g_new0(McaCredentials, 1);
    credentials->entries = g_ptr_array_new_with_free_func(credential_free);
    credentials->notes = g_ptr_array_new_with_free_func(note_free);
    return credentials;
}

void
mca_credentials_free(McaCredentials *credentials)
{
    g_ptr_array_unref(credentials->entries);
    g_ptr_array_unref(credentials->notes);
    g_free(credentials);
}

/* Takes @text. */
static void
add_note(McaCredentials *credentials, const char *key, char *text)
{
    Note *note = g_new0(Note, 1);
    note->key = g_strdup(key);
    note->text = text;
    g_ptr_array_add(credentials->notes, note);
}

void
mca_credentials_note_fault(McaCredentials *credentials, const char *fault)
{
    add_note(credentials, NULL, g_strdup(fault));
}

/* A key with a scheme is the URL of a registry's API, whose path names no repository. */
static char *
normalise_key(const char *key)
{
    gboolean is_url = g_str_has_prefix(key, "https://") || g_str_has_prefix(key, "http://");
    const char *start = is_url ? strstr(key, "//") + 2 : key;
    gsize length = strcspn(start, "/");
    g_autofree char *host = g_ascii_strdown(start, (gssize)length);
    gboolean is_hub = g_str_equal(host, "index.docker.io") || g_str_equal(host, "registry-1.docker.io");

    char *normal = g_strconcat(is_hub ? "docker.io" : host, is_url ? "" : start + length, NULL);
    if (g_str_has_suffix(normal, "/"))
        normal[strlen(normal) - 1] = '\0';
    return normal;
}

/* USER:PASSWORD, or NULL. */
static char *
read_login(const json_t *entry)
{
    const char *auth = mca_json_get_string(entry, "auth");
    const char *user = mca_json_get_string(entry, "username");
    if (auth == NULL)
        return user != NULL ? g_strconcat(user, ":", mca_json_get_string(entry, "password"), NULL) : NULL;
    if (!g_regex_match_simple(BASE64_PATTERN, auth, G_REGEX_RAW, 0))
        return NULL;

    gsize size;
    g_autofree char *padded = g_strconcat(auth, strchr(auth, '=') == NULL ? "===" : "", NULL);
    g_autofree guchar *decoded = g_base64_decode(padded, &size);
    g_autofree char *login = g_strndup((const char *)decoded, size);
    /* `echo USER:PASSWORD | base64` leaves a line end, which no password has. */
    login[strcspn(login, "\r\n")] = '\0';
    return strchr(login, ':') != NULL ? g_steal_pointer(&login) : NULL;
}

static void
add_entry(McaCredentials *credentials, const char *file, const char *given_key, const json_t *entry)
{
    g_autofree char *key = normalise_key(given_key);
    g_autofree char *login = read_login(entry);
    const char *identity_token = mca_json_get_string(entry, "identitytoken");
    if (login == NULL && identity_token == NULL) {
        add_note(credentials, key,
                 g_strdup_printf("the entry for %s in %s has no \"auth\" that is USER:PASSWORD in base64",
                                 key, file));
        return;
    }

    McaCredential *credential = g_new0(McaCredential, 1);
    credential->file = g_strdup(file);
    credential->key = g_steal_pointer(&key);
    credential->identity_token = g_strdup(identity_token);
    if (login != NULL) {
        credential->basic = g_base64_encode((const guchar *)login, strlen(login));
        credential->user = g_strndup(login, strcspn(login, ":"));
    }
    g_ptr_array_add(credentials->entries, credential);
}

static void
note_helper(McaCredentials *credentials, const char *file, const char *field, const char *given_key,
            const char *helper)
{
    g_autofree char *key = given_key != NULL ? normalise_key(given_key) : NULL;
    if (helper != NULL)
        add_note(
            credentials, key,
            g_strdup_printf("%s in %s names the helper docker-credential-%.100s, and helpers are not run",
                            field, file, helper));
}

static void
add_document(McaCredentials *credentials, const char *file, json_t *root)
{
    json_t *auths = mca_json_get(root, "auths");
    const char *key;
    json_t *value;

    json_object_foreach (auths, key, value)
        add_entry(credentials, file, key, value);
    /* The older .dockercfg has its entries at the top. */
    json_object_foreach (root, key, value)
        if (auths == NULL && (mca_json_get(value, "auth") != NULL || mca_json_get(value, "username") != NULL))
            add_entry(credentials, file, key, value);
    json_object_foreach (mca_json_get(root, "credHelpers"), key, value)
        note_helper(credentials, file, "credHelpers", key, json_string_value(value));
    note_helper(credentials, file, "credsStore", NULL, mca_json_get_string(root, "credsStore"));
}

void
mca_credentials_add_file(McaCredentials *credentials, const char *file, GBytes *contents)
{
    g_autofree char *text = mca_text_decode(contents, NULL);
    if (text != NULL && text[strspn(text, " \t\n")] == '\0')
        return;

    json_error_t cause = {.line = 1};
    g_autoptr(json_t) root = text != NULL ? json_loads(text, 0, &cause) : NULL;
    const json_t *auths = mca_json_get(root, "auths");
    if (root == NULL)
        add_note(credentials, NULL, g_strdup_printf("%s is not valid JSON at line %d", file, cause.line));
    else if (!json_is_object(root) || (auths != NULL && !json_is_object(auths)))
        add_note(credentials, NULL, g_strdup_printf("%s is not of the form {\"auths\": {HOST: ...}}", file));
    else
        add_document(credentials, file, root);
}

/* HOST/A/B, HOST/A and HOST. */
static GPtrArray *
list_keys(const McaImageRef *ref)
{
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *name = g_strconcat(ref->host, "/", ref->path, "/", NULL);
    for (char *slash; (slash = strrchr(name, '/')) != NULL;) {
        *slash = '\0';
        g_ptr_array_add(keys, normalise_key(name));
    }
    return keys;
}

static gboolean
same_secrets(gconstpointer a, gconstpointer b)
{
    const McaCredential *one = a, *other = b;
    return g_strcmp0(one->basic, other->basic) == 0 &&
           g_strcmp0(one->identity_token, other->identity_token) == 0;
}

GPtrArray *
mca_credentials_find(const McaCredentials *credentials, const McaImageRef *ref)
{
    GPtrArray *found = g_ptr_array_new();
    g_autoptr(GPtrArray) keys = list_keys(ref);
    MCA_FOREACH (const char, key, keys)
        MCA_FOREACH (McaCredential, credential, credentials->entries)
            if (found->len < MAX_LOGINS && g_str_equal(credential->key, key) &&
                !g_ptr_array_find_with_equal_func(found, credential, same_secrets, NULL))
                g_ptr_array_add(found, credential);
    return found;
}

char *
mca_credentials_explain(const McaCredentials *credentials, const McaImageRef *ref)
{
    GString *text = g_string_new(NULL);
    g_autoptr(GPtrArray) keys = list_keys(ref);
    guint count = 0;
    MCA_FOREACH (const Note, note, credentials->notes)
        if ((note->key == NULL || g_ptr_array_find_with_equal_func(keys, note->key, g_str_equal, NULL)) &&
            count++ < MAX_NOTES)
            g_string_append_printf(text, "; %s", note->text);
    return g_string_free(text, FALSE);
}

GBytes *
mca_credentials_dump(const McaCredentials *credentials)
{
    json_t *auths = json_object();
    MCA_FOREACH (const McaCredential, credential, credentials->entries)
        if (json_object_get(auths, credential->key) == NULL)
            /* Container tools read an identity token only beside a login, though that may be empty. */
            json_object_set_new(auths, credential->key,
                                json_pack("{ss ss*}", "auth",
                                          credential->basic != NULL ? credential->basic : "Og==",
                                          "identitytoken", credential->identity_token));
    g_autoptr(json_t) root = json_pack("{so}", "auths", auths);
    return mca_json_dump(root, JSON_SORT_KEYS | JSON_COMPACT);
}
