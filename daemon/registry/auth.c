#include "daemon/registry/auth.h"

#include "common/error.h"
#include "common/json.h"
#include "common/limits.h"

#include <string.h>

#define MAX_TOKEN_REPLY_BYTES MCA_MIB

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

static char *
token_url(const char *realm, const char *service, const char *path)
{
    GString *url = g_string_new(realm);
    g_string_append_printf(url, "%cscope=repository:%s:pull", strchr(realm, '?') != NULL ? '&' : '?', path);
    if (service != NULL)
        g_string_append_uri_escaped(g_string_append(url, "&service="), service, NULL, FALSE);
    return g_string_free(url, FALSE);
}

/* Anything else could end the header that the token goes into. */
static gboolean
is_printable(const char *token)
{
    while (g_ascii_isgraph(*token))
        token++;
    return *token == '\0';
}

static char *
fetch_token(McaHttp *http, const McaHttpRequest *request, GError **error)
{
    g_autoptr(McaHttpReply) reply = mca_http_get(http, request, error);
    if (reply == NULL)
        return NULL;
    if (mca_http_reply_status(reply) != 200)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "HTTP status %u; check the image's name, and that anyone may pull it",
                                 mca_http_reply_status(reply)));
    g_autoptr(GBytes) body = mca_http_reply_read_all(reply, MAX_TOKEN_REPLY_BYTES, error);
    if (body == NULL)
        return NULL;

    g_autoptr(json_t) answer = mca_json_load(body, NULL);
    const char *token = mca_json_get_string(answer, "token");
    if (token == NULL)
        token = mca_json_get_string(answer, "access_token");
    if (token == NULL || !is_printable(token))
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "the answer holds no usable token"));
    return g_strconcat("Bearer ", token, NULL);
}

char *
mca_auth_answer(McaHttp *http, const McaEndpoint *endpoint, const char *challenges, GError **error)
{
    g_autoptr(GHashTable) bearer = mca_auth_parse_challenge(challenges, "Bearer");
    const char *realm = bearer != NULL ? g_hash_table_lookup(bearer, "realm") : NULL;
    if (realm == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "the registry wants a login (HTTP status 401), and pull secrets are not "
                                 "supported; let anyone pull the image"));

    g_autofree char *url = token_url(realm, g_hash_table_lookup(bearer, "service"), endpoint->ref->path);
    char *answer = fetch_token(http, &(McaHttpRequest){.url = url, .insecure = endpoint->insecure}, error);
    if (answer == NULL)
        mca_prefix_error(error, "asking the registry's token service");
    return answer;
}
