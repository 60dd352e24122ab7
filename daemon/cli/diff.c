#include "daemon/cli/diff.h"

#include "common/limits.h"
#include "common/secrets.h"
#include "common/text.h"

#include <string.h>
#include <sys/stat.h>

#define CONTEXT_LINES 3
#define MAX_TABLE_CELLS 4000000 /* beyond which the differing middle is shown as replaced whole */

typedef struct {
    char mark; /* ' ', '-' or '+' */
    const char *line;
} Row;

/* Each line keeps its line feed, so that a missing last one is a difference. */
static GStrv
split_lines(const char *text)
{
    GPtrArray *lines = g_ptr_array_new();
    for (gsize length; *text != '\0'; text += length) {
        length = strcspn(text, "\n");
        length += text[length] == '\n';
        g_ptr_array_add(lines, g_strndup(text, length));
    }
    g_ptr_array_add(lines, NULL);
    return (GStrv)g_ptr_array_free(lines, FALSE);
}

static void
add_row(GArray *rows, char mark, const char *line)
{
    g_array_append_vals(rows, &(Row){mark, line}, 1);
}

/* By the longest common subsequence. */
static void
align_middle(GArray *rows, char **old, gsize old_count, char **new, gsize new_count)
{
    gsize width = new_count + 1;
    g_autofree guint *common =
        (old_count + 1) * width <= MAX_TABLE_CELLS ? g_new0(guint, (old_count + 1) * width) : NULL;

    for (gsize i = old_count; common != NULL && i-- > 0;)
        for (gsize j = new_count; j-- > 0;)
            common[i * width + j] = g_str_equal(old[i], new[j])
                                        ? common[(i + 1) * width + j + 1] + 1
                                        : MAX(common[(i + 1) * width + j], common[i * width + j + 1]);

    for (gsize i = 0, j = 0; i < old_count || j < new_count;) {
        gboolean both = common != NULL && i < old_count && j < new_count;
        if (both && g_str_equal(old[i], new[j])) {
            add_row(rows, ' ', old[i++]);
            j++;
        } else if (both ? common[(i + 1) * width + j] >= common[i * width + j + 1] : i < old_count) {
            add_row(rows, '-', old[i++]);
        } else {
            add_row(rows, '+', new[j++]);
        }
    }
}

static GArray *
align(GStrv old, GStrv new)
{
    GArray *rows = g_array_new(FALSE, FALSE, sizeof(Row));
    gsize old_count = g_strv_length(old);
    gsize new_count = g_strv_length(new);
    gsize shorter = MIN(old_count, new_count);
    gsize head = 0;
    gsize tail = 0;

    for (; head < shorter && g_str_equal(old[head], new[head]); head++)
        add_row(rows, ' ', old[head]);
    while (head + tail < shorter && g_str_equal(old[old_count - 1 - tail], new[new_count - 1 - tail]))
        tail++;
    align_middle(rows, old + head, old_count - head - tail, new + head, new_count - head - tail);
    for (; tail > 0; tail--)
        add_row(rows, ' ', old[old_count - tail]);
    return rows;
}

/* Whether the setting that @line is part of goes on in the next line. A comment does not end it. */
static gboolean
goes_on(const char *line)
{
    g_autofree char *bare = g_strstrip(g_strdup(line));
    return g_str_has_suffix(bare, "\\") || bare[0] == '#' || bare[0] == ';';
}

/* Adds to @hidden those of @lines that hold a unit's environment. */
static void
find_environment(GStrv lines, GHashTable *hidden)
{
    for (gboolean within = FALSE; *lines != NULL; lines++) {
        within = within || mca_line_sets_environment(*lines);
        if (within)
            g_hash_table_add(hidden, *lines);
        within = within && goes_on(*lines);
    }
}

/* After aligning, so that a changed value still shows as a changed line. */
static void
hide_environment(GArray *rows, GStrv old, GStrv new)
{
    g_autoptr(GHashTable) hidden = g_hash_table_new(g_str_hash, g_str_equal);
    find_environment(old, hidden);
    find_environment(new, hidden);

    for (guint i = 0; i < rows->len; i++)
        if (g_hash_table_contains(hidden, g_array_index(rows, Row, i).line))
            g_array_index(rows, Row, i).line = "(environment, not shown)\n";
}

static gboolean
is_shown(const GArray *rows, guint index)
{
    for (guint i = MAX(index, CONTEXT_LINES) - CONTEXT_LINES; i <= index + CONTEXT_LINES && i < rows->len;
         i++)
        if (g_array_index(rows, Row, i).mark != ' ')
            return TRUE;
    return FALSE;
}

static void
append_hunks(GString *out, const GArray *rows)
{
    guint old_line = 0;
    guint new_line = 0;

    for (guint i = 0; i < rows->len; i++, old_line++, new_line++) {
        g_autoptr(GString) hunk = g_string_new(NULL);
        guint old_count = 0;
        guint new_count = 0;

        for (; i < rows->len && is_shown(rows, i); i++) {
            const Row *row = &g_array_index(rows, Row, i);
            old_count += row->mark != '+';
            new_count += row->mark != '-';
            g_string_append_printf(hunk, "%c%s%s", row->mark, row->line,
                                   g_str_has_suffix(row->line, "\n") ? ""
                                                                     : "\n\\ No newline at end of file\n");
        }
        if (hunk->len > 0)
            g_string_append_printf(out, "@@ -%u,%u +%u,%u @@\n%s", old_line + (old_count > 0), old_count,
                                   new_line + (new_count > 0), new_count, hunk->str);
        old_line += old_count;
        new_line += new_count;
    }
}

/* Control characters would let a file write to the admin's terminal. */
static gboolean
is_text(const McaInode *inode, const char *text)
{
    if (inode->contents != NULL &&
        (strlen(text) != g_bytes_get_size(inode->contents) || !g_utf8_validate(text, -1, NULL)))
        return FALSE;
    for (const char *c = text; *c != '\0'; c = g_utf8_next_char(c))
        if (g_unichar_iscntrl(g_utf8_get_char(c)) && *c != '\n' && *c != '\t' && !g_str_has_prefix(c, "\r\n"))
            return FALSE;
    return TRUE;
}

/* What not everyone may read is a secret. So is what looks like one, since modes are often left at 0644. */
static gboolean
is_secret(const McaInode *inode, const char *text)
{
    return mca_text_may_be_secret(text) || (inode->type == MCA_INODE_FILE && (inode->mode & S_IROTH) == 0);
}

static gboolean
is_large(GBytes *contents)
{
    return contents != NULL && g_bytes_get_size(contents) > MCA_MAX_DIFF_BYTES;
}

char *
mca_diff_step(const McaStep *step)
{
    GBytes *old = step->before->contents;
    GBytes *new = step->after->contents;
    if (old == new || step->after->type == MCA_INODE_HARDLINK ||
        (old != NULL && new != NULL &&g_bytes_equal(old, new)))
        return NULL;

    g_autofree char *path = mca_text_printable(step->path);
    if (is_large(old) || is_large(new))
        return g_strdup_printf("(%s is too large, and is not shown)\n", path);

    g_autofree char *before = mca_text_from_bytes(old);
    g_autofree char *after = mca_text_from_bytes(new);
    if (step->guarded || is_secret(step->before, before) || is_secret(step->after, after) ||
        mca_path_may_be_secret(step->path) ||
        (step->change != NULL && mca_path_may_be_secret(step->change->name)))
        return g_strdup_printf("(%s may be a secret, and is not shown)\n", path);
    if (!is_text(step->before, before) || !is_text(step->after, after))
        return g_strdup_printf("(%s is not text, and is not shown)\n", path);

    g_auto(GStrv) old_lines = split_lines(before);
    g_auto(GStrv) new_lines = split_lines(after);
    g_autoptr(GArray) rows = align(old_lines, new_lines);
    GString *out = g_string_new(NULL);
    g_string_printf(out, "--- %s\n+++ %s\n", old != NULL ? path : "/dev/null",
                    new != NULL ? path : "/dev/null");
    hide_environment(rows, old_lines, new_lines);
    append_hunks(out, rows);
    return g_string_free(out, FALSE);
}
