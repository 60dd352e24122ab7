#include "common/config/ignition-part.h"

#include <string.h>

gboolean
mca_ignition_refuse(const McaIgnitionPart *part, const char *field, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return mca_reading_refuse(part->reading, MCA_ERROR_INVALID_CONFIG, mca_json_get(part->json, field),
                              part->json, "%s%s%s %s", part->path, part->path[0] != '\0' ? "." : "", field,
                              message);
}

void
mca_ignition_require(const McaIgnitionPart *part, const char *field, const char *what, guint since)
{
    if (part->version < since)
        mca_ignition_refuse(part, field, "has %s, which Ignition 3.%u lacks; write the version 3.%u.0", what,
                            part->version % 10, since % 10);
}

char *
mca_ignition_get_scheme(const char *url)
{
    for (const char *c = url; *c != '\0'; c++)
        if (g_ascii_iscntrl(*c))
            return NULL;

    /* Ignition looks into neither the query nor what follows a scheme without a slash. */
    g_autofree char *given = g_uri_parse_scheme(url);
    g_autofree char *scheme = given != NULL ? g_ascii_strdown(given, -1) : NULL;
    if (scheme == NULL || url[strlen(scheme) + 1] != '/')
        return g_steal_pointer(&scheme);

    g_autofree char *start = g_strndup(url, strcspn(url, "?"));
    g_autofree char *host = NULL;
    if (!g_uri_split(start, G_URI_FLAGS_ENCODED, NULL, NULL, &host, NULL, NULL, NULL, NULL, NULL) ||
        (host != NULL && strpbrk(host, " \\^`{|}") != NULL))
        return NULL;
    return g_steal_pointer(&scheme);
}

gboolean
mca_ignition_is_http(const char *url)
{
    g_autofree char *scheme = url != NULL ? mca_ignition_get_scheme(url) : NULL;
    return g_strcmp0(scheme, "http") == 0 || g_strcmp0(scheme, "https") == 0;
}
