#include "common/host/accounts.h"

#include <string.h>

static const char *
next_line(const char *line)
{
    line += strcspn(line, "\n");
    return line + (*line == '\n');
}

static const char *
find_line(const char *database, const char *name)
{
    gsize length = strlen(name);
    for (const char *line = database; *line != '\0'; line = next_line(line))
        if (strcspn(line, ":\n") == length && line[length] == ':' && strncmp(line, name, length) == 0)
            return line;
    return NULL;
}

char *
mca_accounts_get(const char *database, const char *name, guint field)
{
    const char *at = find_line(database, name);
    for (; at != NULL && field > 0; field--) {
        at += strcspn(at, ":\n");
        at = *at == ':' ? at + 1 : NULL;
    }
    return at != NULL ? g_strndup(at, strcspn(at, ":\n")) : NULL;
}

GStrv
mca_accounts_list(const char *database)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    for (const char *line = database; *line != '\0'; line = next_line(line)) {
        g_autofree char *name = g_strndup(line, strcspn(line, ":\n"));
        if (line[strlen(name)] == ':')
            g_strv_builder_add(names, name);
    }
    return g_strv_builder_end(names);
}

char *
mca_accounts_set_hash(const char *shadow, const char *name, const char *hash)
{
    const char *line = find_line(shadow, name);
    if (line == NULL && hash == NULL)
        return g_strdup(shadow);
    if (line == NULL) {
        gboolean ends_line = shadow[0] == '\0' || g_str_has_suffix(shadow, "\n");
        return g_strdup_printf("%s%s%s:%s:::::::\n", shadow, ends_line ? "" : "\n", name, hash);
    }
    if (hash == NULL)
        return g_strdup_printf("%.*s%s", (int)(line - shadow), shadow, next_line(line));

    const char *field = line + strlen(name) + 1;
    return g_strdup_printf("%.*s%s%s", (int)(field - shadow), shadow, hash, field + strcspn(field, ":\n"));
}
