#include "common/host/unit-file.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <string.h>

#define BOM "\xef\xbb\xbf"
#define MAX_LINE_BYTES 2047 /* Ignition's limit */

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

/* Two backslashes stand for one. */
static gboolean
goes_on(const GString *line)
{
    gsize count = 0;

    while (count < line->len && line->str[line->len - 1 - count] == '\\')
        count++;
    return count % 2 == 1;
}

/* Like mca_text_next_line(), but as systemd reads: without comments, and with continued lines joined. */
static gboolean
next_statement(const char **cursor, GString *statement, GString *piece)
{
    g_string_truncate(statement, 0);
    while (mca_text_next_line(cursor, piece)) {
        if (is_comment(piece->str + strspn(piece->str, " \t")))
            continue;
        /* At the start of any line, since the text may be several files. */
        if (strncmp(piece->str, BOM, strlen(BOM)) == 0)
            g_string_erase(piece, 0, strlen(BOM));
        if (g_str_has_suffix(piece->str, "\r"))
            g_string_truncate(piece, piece->len - 1);

        g_string_append(statement, piece->str);
        if (!goes_on(piece))
            return TRUE;
        statement->str[statement->len - 1] = ' ';
    }
    return statement->len > 0;
}

/* An empty assignment drops what the earlier ones gave. */
static GPtrArray *
collect(const char *text, const char *header, const char *key, void (*add)(GPtrArray *all, const char *value))
{
    g_autoptr(GString) statement = g_string_new(NULL);
    g_autoptr(GString) piece = g_string_new(NULL);
    GPtrArray *all = g_ptr_array_new_with_free_func(g_free);
    gboolean in_section = FALSE;

    while (next_statement(&text, statement, piece)) {
        char *line = g_strstrip(statement->str);
        char *equals = strchr(line, '=');

        if (line[0] == '[')
            in_section = g_str_equal(line, header);
        if (!in_section || equals == NULL)
            continue;
        *equals = '\0';
        if (!g_str_equal(g_strchomp(line), key))
            continue;

        const char *value = g_strchug(equals + 1);
        if (value[0] == '\0')
            g_ptr_array_set_size(all, 0);
        else
            add(all, value);
    }
    return all;
}

static void
add_words(GPtrArray *words, const char *value)
{
    static const char separators[] = " \t\"'";

    while (*(value += strspn(value, separators)) != '\0' && words->len <= MCA_MAX_ENABLEMENT_STEPS) {
        gsize length = strcspn(value, separators);
        g_ptr_array_add(words, g_strndup(value, length));
        value += length;
    }
}

GStrv
mca_unit_file_get_install(const char *text, const char *key)
{
    GPtrArray *words = collect(text, "[Install]", key, add_words);

    g_ptr_array_add(words, NULL);
    return (GStrv)g_ptr_array_free(words, FALSE);
}

static void
add_whole(GPtrArray *values, const char *value)
{
    g_ptr_array_add(values, g_strdup(value));
}

GPtrArray *
mca_unit_file_get_service(const char *text, const char *key)
{
    return collect(text, "[Service]", key, add_whole);
}
