#include "common/host/os-release.h"

#include "common/text.h"

#include <string.h>

#define MAX_FIELDS 1000

GHashTable *
mca_os_release_parse(const char *text)
{
    GHashTable *fields = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    g_autoptr(GString) raw = g_string_new(NULL);

    while (g_hash_table_size(fields) < MAX_FIELDS && mca_text_next_line(&text, raw)) {
        const char *line = g_strstrip(raw->str);
        gsize length = strspn(line, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
        if (length == 0 || line[length] != '=')
            continue;

        g_autofree char *key = g_strndup(line, length);
        g_autofree char *value = g_shell_unquote(line + length + 1, NULL);
        if (value == NULL || value[0] == '\0')
            g_hash_table_remove(fields, key);
        else
            g_hash_table_replace(fields, g_steal_pointer(&key), g_steal_pointer(&value));
    }
    return fields;
}
