#include "common/unit-file.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <string.h>

#define MAX_LINE_BYTES 2047 /* Ignition's limit */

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

static gboolean
is_comment(const char *line)
{
    return line[0] == '#' || line[0] == ';';
}

gboolean
mca_unit_file_check(const char *text, GError **error)
{
    g_autoptr(GString) raw = g_string_new(NULL);
    gboolean in_section = FALSE;
    gboolean continued = FALSE;

    for (guint i = 0; mca_text_next_line(&text, raw); i++) {
        const char *fault = raw->len > MAX_LINE_BYTES ? "is too long for Ignition; break it with \\" : NULL;
        const char *line = g_strstrip(raw->str);

        if (!continued && line[0] == '[') {
            in_section = TRUE;
            if (!g_str_has_suffix(line, "]"))
                fault = "is not a whole section header; write [Section] alone on its line";
        } else if (!continued && in_section && line[0] != '\0' && !is_comment(line) &&
                   strchr(line, '=') == NULL) {
            fault = "has no \"=\"; write Key=value, or end the line before it with \\";
        }
        if (fault != NULL)
            return mca_fail(error, MCA_ERROR_INVALID_CONFIG, "line %u of contents %s", i + 1, fault);
        if (!(continued && is_comment(line)))
            continued = g_str_has_suffix(line, "\\");
    }
    return TRUE;
}

/* An empty assignment drops what the earlier ones gave. */
static void
assign_words(GPtrArray *words, const char *value)
{
    static const char separators[] = " \t\"'";

    if (value[0] == '\0')
        g_ptr_array_set_size(words, 0);
    while (*(value += strspn(value, separators)) != '\0' && words->len <= MCA_MAX_ENABLEMENT_STEPS) {
        gsize length = strcspn(value, separators);
        g_ptr_array_add(words, g_strndup(value, length));
        value += length;
    }
}

GStrv
mca_unit_file_get_install(const char *text, const char *key)
{
    g_autoptr(GString) piece = g_string_new(NULL);
    g_autoptr(GString) line = g_string_new(NULL);
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);
    gboolean in_install = FALSE;

    /* The last line may end in a backslash, and is then still to be taken. */
    while (mca_text_next_line(&text, piece) || (g_string_truncate(piece, 0), line->len > 0)) {
        if (is_comment(g_strstrip(piece->str)))
            continue;
        g_string_append(line, piece->str);
        if (line->len > 0 && line->str[line->len - 1] == '\\') {
            line->str[line->len - 1] = ' ';
            continue;
        }

        char *equals = strchr(line->str, '=');
        if (line->str[0] == '[') {
            in_install = g_str_equal(line->str, "[Install]");
        } else if (in_install && equals != NULL) {
            *equals = '\0';
            if (g_str_equal(g_strstrip(line->str), key))
                assign_words(words, g_strstrip(equals + 1));
        }
        g_string_truncate(line, 0);
    }
    g_ptr_array_add(words, NULL);
    return (GStrv)g_ptr_array_free(words, FALSE);
}
