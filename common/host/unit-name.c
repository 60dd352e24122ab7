#include "common/host/unit-name.h"

#include "common/limits.h"

#include <string.h>

gboolean
mca_unit_name_is_valid(const char *name)
{
    static const char *const suffixes[] = {".service", ".socket", ".device", ".mount", ".automount",
                                           ".swap",    ".target", ".path",   ".timer", ".snapshot",
                                           ".slice",   ".scope",  NULL};
    const char *suffix = strrchr(name, '.');
    if (suffix == NULL || suffix == name || name[0] == '@' || strlen(name) > MCA_MAX_NAME_BYTES ||
        !g_strv_contains(suffixes, suffix))
        return FALSE;

    for (const char *c = name; *c != '\0'; c++)
        if (!g_ascii_isalnum(*c) && strchr(":-_.\\@", *c) == NULL)
            return FALSE;
    return TRUE;
}

gboolean
mca_unit_name_is_template(const char *name)
{
    const char *at = strchr(name, '@');
    return at != NULL && at + 1 == strrchr(name, '.');
}

char *
mca_unit_name_instantiate(const char *template, const char *instance)
{
    return g_strdup_printf("%.*s@%s%s", (int)strcspn(template, "@"), template, instance,
                           strrchr(template, '.'));
}

char *
mca_unit_name_get_template(const char *name)
{
    return strchr(name, '@') != NULL && !mca_unit_name_is_template(name) ? mca_unit_name_instantiate(name, "")
                                                                         : NULL;
}

char *
mca_unit_name_get_instance(const char *name)
{
    const char *at = strchr(name, '@');
    return at != NULL ? g_strndup(at + 1, strrchr(name, '.') - at - 1) : g_strdup("");
}

char *
mca_unit_name_expand(const char *name, const char *text)
{
    g_autofree char *stem = g_strndup(name, strrchr(name, '.') - name);
    g_autofree char *prefix = g_strndup(stem, strcspn(stem, "@"));
    g_autofree char *instance = mca_unit_name_get_instance(name);
    const char *dash = strrchr(prefix, '-');
    static const char specifiers[] = "nNpij";
    const char *const values[] = {name, stem, prefix, instance, dash != NULL ? dash + 1 : prefix};
    g_autoptr(GString) out = g_string_new(NULL);

    for (const char *c = text; *c != '\0'; c++) {
        if (out->len > MCA_MAX_NAME_BYTES)
            return NULL;
        if (*c != '%') {
            g_string_append_c(out, *c);
            continue;
        }
        const char *known = *++c != '\0' ? strchr(specifiers, *c) : NULL;
        if (known == NULL)
            return NULL;
        g_string_append(out, values[known - specifiers]);
    }
    return g_strdup(out->str);
}
