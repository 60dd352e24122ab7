#include "common/config/data-url.h"

#include "common/error.h"

#include <string.h>

static gboolean
fail_at(GError **error, const char *url, const char *at, const char *cure)
{
    if (*at == '\0')
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "the data URL ends early, at offset %td; %s",
                        at - url, cure);
    if (*at == ' ')
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "the data URL has a space (' ') at offset %td; %s",
                        at - url, cure);
    if (g_ascii_isgraph(*at))
        return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "the data URL has '%c' at offset %td; %s", *at,
                        at - url, cure);
    return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "the data URL has byte 0x%02x at offset %td; %s",
                    (guchar)*at, at - url, cure);
}

static const char *
skip_token(const char *at)
{
    while (g_ascii_isgraph(*at) && strchr("()<>@,;:\\\"/[]?=", *at) == NULL)
        at++;
    return at;
}

static const char *
skip_parameter_value(const char *at)
{
    if (*at != '"')
        return skip_token(at);
    for (const char *c = at + 1; g_ascii_isprint(*c); c++) {
        if (*c == '"')
            return c + 1;
        c += *c == '\\' && c[1] != '\0';
    }
    return at;
}

static gboolean
has_known_type(const char *at)
{
    static const char *const types[] = {"text",    "image",     "audio", "video", "application",
                                        "message", "multipart", "x-",    "X-"};
    for (gsize i = 0; i < G_N_ELEMENTS(types); i++)
        if (g_str_has_prefix(at, types[i]))
            return TRUE;
    return FALSE;
}

/* Returns the start of the payload. */
static const char *
skip_header(const char *url, gboolean *base64, GError **error)
{
    static const char cure[] = "write data:,TEXT or data:;base64,DATA";
    const char *at = url + strlen("data:");

    if (*at != ';' && *at != ',') {
        if (!has_known_type(at))
            return mca_null(
                fail_at(error, url, at, "write data:,TEXT, or a media type such as text/plain there"));
        at = skip_token(at);
        if (*at != '/')
            return mca_null(fail_at(error, url, at, cure));
        at = skip_token(at + 1);
    }
    while (*at == ';' && !g_str_has_prefix(at, ";base64,")) {
        const char *equals = skip_token(at + 1);
        if (equals == at + 1 || *equals != '=')
            return mca_null(fail_at(error, url, equals, cure));
        at = skip_parameter_value(equals + 1);
        if (at == equals + 1)
            return mca_null(fail_at(error, url, at, cure));
    }

    *base64 = *at == ';';
    if (!*base64 && *at != ',')
        return mca_null(fail_at(error, url, at, cure));
    return strchr(at, ',') + 1;
}

static GBytes *
decode_plain(const char *url, const char *at, GError **error)
{
    g_autofree char *data = g_malloc(strlen(at) + 1);
    gsize size = 0;

    for (; *at != '\0'; at++) {
        if (*at == '%' && g_ascii_isxdigit(at[1]) && g_ascii_isxdigit(at[2])) {
            data[size++] = (char)(g_ascii_xdigit_value(at[1]) << 4 | g_ascii_xdigit_value(at[2]));
            at += 2;
        } else if (g_ascii_isalnum(*at) || (g_ascii_isgraph(*at) && strchr("%`<>#\"{}|\\^[]", *at) == NULL)) {
            data[size++] = *at;
        } else {
            g_autofree char *cure = g_strdup_printf("write it as %%%02X, or use base64", (guchar)*at);
            return mca_null(fail_at(error, url, at, cure));
        }
    }
    return g_bytes_new_take(g_realloc(g_steal_pointer(&data), size), size);
}

static GBytes *
decode_base64(const char *url, const char *payload, GError **error)
{
    static const char cure[] = "give padded base64 on one line, as `base64 -w0` prints it";
    const char *at =
        payload + strspn(payload, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");

    for (int padding = 0; padding < 2 && *at == '='; padding++)
        at++;
    if (*at != '\0' || (at - payload) % 4 != 0)
        return mca_null(fail_at(error, url, at, cure));

    gsize size;
    guchar *data = g_base64_decode(payload, &size);
    return g_bytes_new_take(data, size);
}

GBytes *
mca_data_url_decode(const char *url, GError **error)
{
    if (!g_str_has_prefix(url, "data:"))
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_CONFIG,
                                 "not a data URL; write data:,TEXT or data:;base64,DATA"));

    gboolean base64 = FALSE;
    const char *payload = skip_header(url, &base64, error);
    if (payload == NULL)
        return NULL;
    return base64 ? decode_base64(url, payload, error) : decode_plain(url, payload, error);
}
