#include "daemon/registry/auth.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/error.h"
#include "common/limits.h"

#include <string.h>

#define MAX_TOKEN_REPLY_BYTES MCA_MIB
#define MIN_TOKEN_SECONDS 60
#define MAX_TOKEN_SECONDS 86400
#define MAX_SCOPES 8

struct McaAuth {
    McaCredentials *credentials;
    GPtrArray *logins; /* McaCredential */
    char *obstacles;
    guint current; /* among the logins; the one after the last is to have none */
    GPtrArray *scopes;
    GHashTable *bearer; /* the last such challenge; NULL for Basic */
    char *header;
    gint64 expiry; /* of a token, in monotonic time */
};

static char *
take_until(const char **at, const char *stops)
{
    gsize length = strcspn(*at, stops);
    *at += length;
    return g_strndup(*at - length, length);
}

static char *
take_value(const char **at)
{
    if (**at != '"')
        return take_until(at, ", \t");

    GString *value = g_string_new(NULL);
    for ((*at)++; **at != '\0' && **at != '"'; (*at)++) {
        if (**at == '\\' && (*at)[1] != '\0')
            (*at)++;
        g_string_append_c(value, **at);
    }
    *at += **at == '"';
    return g_string_free(value, FALSE);
}

GHashTable *
mca_auth_parse_challenge(const char *text, const char *scheme)
{
    GHashTable *parameters = NULL;

    for (text += strspn(text, ", \t"); *text != '\0'; text += strspn(text, ", \t")) {
        g_autofree char *word = take_until(&text, "=, \t");
        text += strspn(text, " \t");
        if (*text == '=') {
            text += 1 + strspn(text + 1, " \t");
            g_autofree char *value = take_value(&text);
            if (parameters != NULL)
                g_hash_table_replace(parameters, g_ascii_strdown(word, -1), g_steal_pointer(&value));
        } else if (parameters != NULL) {
            break;
        } else if (g_ascii_strcasecmp(word, scheme) == 0) {
            parameters = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        }
    }
    return parameters;
}

McaAuth *
mca_auth_new(McaCredentials *credentials, const McaImageRef *ref)
{
    McaAuth *auth = g_new0(McaAuth, 1);
    auth->credentials = credentials;
    auth->logins = mca_credentials_find(credentials, ref);
    auth->obstacles = mca_credentials_explain(credentials, ref);
    auth->scopes = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_add(auth->scopes, g_strdup_printf("repository:%s:pull", ref->path));
    return auth;
}

void
mca_auth_free(McaAuth *auth)
{
    g_ptr_array_unref(auth->logins);
    mca_credentials_free(auth->credentials);
    g_free(auth->obstacles);
    g_ptr_array_unref(auth->scopes);
    g_clear_pointer(&auth->bearer, g_hash_table_unref);
    g_free(auth->header);
    g_free(auth);
}

static const McaCredential *
get_login(const McaAuth *auth)
{
    return auth->current < auth->logins->len ? auth->logins->pdata[auth->current] : NULL;
}

static char *
basic_header(const McaCredential *login)
{
    return login != NULL && login->basic != NULL ? g_strconcat("Basic ", login->basic, NULL) : NULL;
}

static void
add_field(GString *fields, const char *name, const char *value)
{
    if (value == NULL)
        return;
    g_string_append_printf(fields, "%s%s=", fields->len > 0 ? "&" : "", name);
    g_string_append_uri_escaped(fields, value, ":/", FALSE);
}

static McaHttpReply *
request_token(const McaAuth *auth, McaHttp *http, GError **error)
{
    const McaCredential *login = get_login(auth);
    const char *realm = g_hash_table_lookup(auth->bearer, "realm");
    g_autoptr(GString) fields = g_string_new(NULL);
    add_field(fields, "service", g_hash_table_lookup(auth->bearer, "service"));
    MCA_FOREACH (const char, scope, auth->scopes)
        add_field(fields, "scope", scope);

    if (login != NULL && login->identity_token != NULL) {
        add_field(fields, "grant_type", "refresh_token");
        add_field(fields, "refresh_token", login->identity_token);
        add_field(fields, "client_id", PACKAGE_NAME);
        return mca_http_send(http, &(McaHttpRequest){.url = realm, .form = fields->str}, error);
    }

    add_field(fields, "account", login != NULL ? login->user : NULL);
    g_autofree char *url = g_strconcat(realm, strchr(realm, '?') != NULL ? "&" : "?", fields->str, NULL);
    g_autofree char *basic = basic_header(login);
    return mca_http_send(http, &(McaHttpRequest){.url = url, .authorization = basic}, error);
}

/* Anything else could end the header that the token goes into. */
static gboolean
is_printable(const char *token)
{
    while (g_ascii_isgraph(*token))
        token++;
    return *token == '\0';
}

static gboolean
take_token(McaAuth *auth, McaHttpReply *reply, GError **error)
{
    g_autoptr(GBytes) body = mca_http_reply_read_all(reply, MAX_TOKEN_REPLY_BYTES, error);
    if (body == NULL)
        return FALSE;

    g_autoptr(json_t) answer = mca_json_load(body, NULL);
    const char *token = mca_json_get_string(answer, "token");
    if (token == NULL)
        token = mca_json_get_string(answer, "access_token");
    if (token == NULL || !is_printable(token))
        return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "the answer holds no usable token");

    json_int_t seconds = json_integer_value(mca_json_get(answer, "expires_in"));
    auth->expiry =
        g_get_monotonic_time() + CLAMP(seconds, MIN_TOKEN_SECONDS, MAX_TOKEN_SECONDS) * G_USEC_PER_SEC;
    auth->header = g_strconcat("Bearer ", token, NULL);
    return TRUE;
}

/* Leaves the header NULL if the login is refused. OAuth says so with a 400. */
static gboolean
fetch_token(McaAuth *auth, McaHttp *http, GError **error)
{
    g_autoptr(McaHttpReply) reply = request_token(auth, http, error);
    if (reply == NULL)
        return FALSE;
    guint status = mca_http_reply_status(reply);
    if (status == 200)
        return take_token(auth, reply, error);
    return status == 400 || status == 401 || status == 403 ||
           mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "HTTP status %u; check that service", status);
}

/* Goes on from the current login to the first that gives a header. With none left, the next request starts
 * from the first again. */
static gboolean
log_in(McaAuth *auth, McaHttp *http, GError **error)
{
    g_clear_pointer(&auth->header, g_free);
    for (; auth->current <= auth->logins->len; auth->current++) {
        if (auth->bearer == NULL)
            auth->header = basic_header(get_login(auth));
        else if (!fetch_token(auth, http, error))
            return mca_prefix_error(error, "asking the registry's token service");
        if (auth->header != NULL)
            return TRUE;
    }
    auth->current = 0;
    return TRUE;
}

gboolean
mca_auth_refresh(McaAuth *auth, McaHttp *http, GError **error)
{
    gboolean expired = auth->header != NULL && auth->bearer != NULL && g_get_monotonic_time() >= auth->expiry;
    return !expired || log_in(auth, http, error);
}

const char *
mca_auth_get_header(const McaAuth *auth)
{
    return auth->header;
}

static gboolean
widen_scope(McaAuth *auth, GHashTable *bearer)
{
    const char *scope = g_hash_table_lookup(bearer, "scope");
    if (g_strcmp0(g_hash_table_lookup(bearer, "error"), "insufficient_scope") != 0 || scope == NULL ||
        auth->scopes->len == MAX_SCOPES ||
        g_ptr_array_find_with_equal_func(auth->scopes, scope, g_str_equal, NULL))
        return FALSE;
    g_ptr_array_add(auth->scopes, g_strdup(scope));
    return TRUE;
}

gboolean
mca_auth_answer(McaAuth *auth, McaHttp *http, const char *challenges, gboolean again, GError **error)
{
    g_autoptr(GHashTable) bearer = mca_auth_parse_challenge(challenges, "Bearer");
    g_autoptr(GHashTable) basic = mca_auth_parse_challenge(challenges, "Basic");
    gboolean widened = FALSE;

    if (bearer != NULL && g_hash_table_contains(bearer, "realm")) {
        widened = widen_scope(auth, bearer);
        g_clear_pointer(&auth->bearer, g_hash_table_unref);
        auth->bearer = g_steal_pointer(&bearer);
    } else if (basic != NULL) {
        g_clear_pointer(&auth->bearer, g_hash_table_unref);
    } else if (auth->header == NULL) {
        /* Nothing has asked for a login, so none is given. */
        return TRUE;
    }

    auth->current += again && !widened;
    return log_in(auth, http, error);
}

char *
mca_auth_suggest_cure(const McaAuth *auth)
{
    GString *cure = g_string_new("check the image's name, and ");
    if (auth->logins->len == 0)
        g_string_append(cure,
                        "add a pull secret for it to /etc/ostree/auth.json or /var/lib/kubelet/config.json");
    for (guint i = 0; i < auth->logins->len; i++) {
        const McaCredential *login = auth->logins->pdata[i];
        g_string_append_printf(cure, "%sthe pull secret for %s in %s", i > 0 ? ", and " : "", login->key,
                               login->file);
    }
    return g_string_free(g_string_append(cure, auth->obstacles), FALSE);
}
