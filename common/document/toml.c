#include "common/document/toml.h"

#include "common/error.h"
#include "common/limits.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#define BARE_KEY_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-"

/* How a table or list came to be, which decides what may still add to it. Other values are closed. */
typedef enum {
    ORIGIN_CLOSED,
    ORIGIN_IMPLIED, /* the parent of a header's table */
    ORIGIN_HEADER,
    ORIGIN_DOTTED_KEY,
    ORIGIN_TABLE_LIST,
} Origin;

typedef struct {
    const char *text;
    const char *at;
    GHashTable *origins; /* json_t * to Origin */
    guint values;
    GError **error;
} Reader;

static gboolean
fail(const Reader *reader, const char *message)
{
    guint line = 1;
    for (const char *c = reader->text; c < reader->at; c++)
        line += *c == '\n';
    return mca_fail(reader->error, MCA_ERROR_INVALID_CONFIG, "line %u: %s", line, message);
}

static gboolean
take(Reader *reader, const char *token)
{
    gsize length = strlen(token);
    if (strncmp(reader->at, token, length) != 0)
        return FALSE;
    reader->at += length;
    return TRUE;
}

static gboolean
take_line_end(Reader *reader)
{
    return take(reader, "\n") || take(reader, "\r\n");
}

static void
skip_spaces(Reader *reader)
{
    reader->at += strspn(reader->at, " \t");
}

static void
skip_comment(Reader *reader)
{
    skip_spaces(reader);
    if (*reader->at == '#')
        reader->at += strcspn(reader->at, "\n");
}

static void
skip_blank_lines(Reader *reader)
{
    do
        skip_comment(reader);
    while (take_line_end(reader));
}

static gboolean
read_code_point(Reader *reader, guint digits, GString *out)
{
    gunichar character = 0;
    for (; digits > 0 && g_ascii_isxdigit(*reader->at); digits--)
        character = character << 4 | (gunichar)g_ascii_xdigit_value(*reader->at++);
    if (digits > 0 || character == 0 || !g_unichar_validate(character))
        return fail(reader, "a \\u escape names no character");
    g_string_append_unichar(out, character);
    return TRUE;
}

static gboolean
read_escape(Reader *reader, gboolean multiline, GString *out)
{
    static const char letters[] = "btnfr\"\\";
    static const char meanings[] = "\b\t\n\f\r\"\\";

    const char *letter = *reader->at != '\0' ? strchr(letters, *reader->at) : NULL;
    if (letter != NULL) {
        g_string_append_c(out, meanings[letter - letters]);
        reader->at++;
        return TRUE;
    }
    if (take(reader, "u"))
        return read_code_point(reader, 4, out);
    if (take(reader, "U"))
        return read_code_point(reader, 8, out);

    skip_spaces(reader);
    if (!multiline || !take_line_end(reader))
        return fail(reader, "a backslash starts no known escape; write two for one");
    reader->at += strspn(reader->at, " \t\r\n");
    return TRUE;
}

static char *
read_string(Reader *reader, gboolean may_be_multiline)
{
    const char quote[] = {*reader->at, '\0'};
    const char *triple = quote[0] == '"' ? "\"\"\"" : "'''";
    gboolean multiline = may_be_multiline && take(reader, triple);
    if (multiline)
        take_line_end(reader);
    else
        reader->at++;

    g_autoptr(GString) out = g_string_new(NULL);
    while (!take(reader, multiline ? triple : quote)) {
        if (quote[0] == '"' && take(reader, "\\")) {
            if (!read_escape(reader, multiline, out))
                return NULL;
        } else if (multiline && take_line_end(reader)) {
            g_string_append_c(out, '\n');
        } else if (g_ascii_iscntrl(*reader->at) && *reader->at != '\t') {
            return mca_null(fail(reader, "a string is not closed"));
        } else {
            g_string_append_c(out, *reader->at++);
        }
    }
    /* Up to two quotes may stand just inside the closing three. */
    for (guint i = 0; multiline && i < 2 && take(reader, quote); i++)
        g_string_append(out, quote);
    return g_string_free(g_steal_pointer(&out), FALSE);
}

static char *
read_key_part(Reader *reader)
{
    if (*reader->at == '"' || *reader->at == '\'')
        return read_string(reader, FALSE);

    gsize length = strspn(reader->at, BARE_KEY_CHARACTERS);
    if (length == 0)
        return mca_null(fail(reader, "a key is expected"));
    reader->at += length;
    return g_strndup(reader->at - length, length);
}

static gboolean
check_bounds(Reader *reader, guint depth)
{
    if (depth > MCA_MAX_DOCUMENT_DEPTH)
        return fail(reader, "nested too deeply");
    return ++reader->values <= MCA_MAX_DOCUMENT_VALUES || fail(reader, "too many values");
}

static Origin
origin_of(const Reader *reader, const json_t *value)
{
    return (Origin)GPOINTER_TO_INT(g_hash_table_lookup(reader->origins, value));
}

static json_t *
mark(Reader *reader, json_t *value, Origin origin)
{
    g_hash_table_insert(reader->origins, value, GINT_TO_POINTER(origin));
    return value;
}

static json_t *
enter(Reader *reader, json_t *table, const char *key, Origin how)
{
    json_t *child = json_object_get(table, key);
    if (child == NULL) {
        child = mark(reader, json_object(), how);
        json_object_set_new(table, key, child);
        return child;
    }

    Origin origin = origin_of(reader, child);
    if (origin == ORIGIN_CLOSED || (how == ORIGIN_DOTTED_KEY && origin != ORIGIN_DOTTED_KEY))
        return mca_null(fail(reader, "a key is defined twice"));
    return origin == ORIGIN_TABLE_LIST ? json_array_get(child, json_array_size(child) - 1) : child;
}

/* Reads a dotted key and returns its last part, with *@table and *@depth moved down to where that belongs. */
static char *
read_key(Reader *reader, json_t **table, guint *depth, Origin how)
{
    for (;;) {
        if (!check_bounds(reader, ++*depth))
            return NULL;
        skip_spaces(reader);
        g_autofree char *part = read_key_part(reader);
        if (part == NULL)
            return NULL;
        skip_spaces(reader);
        if (!take(reader, "."))
            return g_steal_pointer(&part);
        *table = enter(reader, *table, part, how);
        if (*table == NULL)
            return NULL;
    }
}

static json_t *
parse_number(const char *word)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    for (const char *c = word; *c != '\0'; c++) {
        if (*c != '_')
            g_string_append_c(digits, *c);
        else if (c == word || !g_ascii_isxdigit(c[-1]) || !g_ascii_isxdigit(c[1]))
            return NULL;
    }

    const char *start = digits->str;
    guint base = g_str_has_prefix(start, "0x")   ? 16
                 : g_str_has_prefix(start, "0o") ? 8
                 : g_str_has_prefix(start, "0b") ? 2
                                                 : 10;
    const char *first = base != 10 ? start + 2 : start + (*start == '+' || *start == '-');
    if (!g_ascii_isxdigit(*first) ||
        (base == 10 && first[0] == '0' && g_ascii_isalnum(first[1]) && g_ascii_tolower(first[1]) != 'e'))
        return NULL;

    char *end;
    errno = 0;
    gint64 whole = g_ascii_strtoll(base != 10 ? first : start, &end, base);
    if (*end == '\0')
        return errno == 0 ? json_integer(whole) : NULL;
    double real = g_ascii_strtod(start, &end);
    return base == 10 && *end == '\0' && isfinite(real) ? json_real(real) : NULL;
}

static gboolean
is_kept_as_text(const char *word)
{
    gsize digits = strspn(word, G_CSET_DIGITS);
    const char *unsigned_word = word + (*word == '+' || *word == '-');
    return (digits == 4 && word[digits] == '-') || (digits == 2 && word[digits] == ':') ||
           g_str_equal(unsigned_word, "inf") || g_str_equal(unsigned_word, "nan");
}

static json_t *
read_word(Reader *reader)
{
    static const char characters[] = BARE_KEY_CHARACTERS "+.:";
    gsize length = strspn(reader->at, characters);
    /* A space may stand between a date and its time. */
    if (length == strlen("YYYY-MM-DD") && reader->at[4] == '-' && reader->at[length] == ' ' &&
        g_ascii_isdigit(reader->at[length + 1]))
        length += 1 + strspn(reader->at + length + 1, characters);
    g_autofree char *word = g_strndup(reader->at, length);
    reader->at += length;

    if (g_str_equal(word, "true") || g_str_equal(word, "false"))
        return json_boolean(word[0] == 't');
    json_t *value = is_kept_as_text(word) ? json_string(word) : parse_number(word);
    return value != NULL ? value : mca_null(fail(reader, "a value is expected; put text in quotes"));
}

static json_t *read_value(Reader *reader, guint depth);

static gboolean
read_assignment(Reader *reader, json_t *table, guint depth)
{
    g_autofree char *key = read_key(reader, &table, &depth, ORIGIN_DOTTED_KEY);
    if (key == NULL)
        return FALSE;
    if (!take(reader, "="))
        return fail(reader, "= is expected after a key");
    if (json_object_get(table, key) != NULL)
        return fail(reader, "a key is defined twice");

    skip_spaces(reader);
    json_t *value = read_value(reader, depth);
    return value != NULL && json_object_set_new(table, key, value) == 0;
}

static json_t *
read_list(Reader *reader, guint depth)
{
    g_autoptr(json_t) list = json_array();
    for (skip_blank_lines(reader); !take(reader, "]"); skip_blank_lines(reader)) {
        json_t *item = check_bounds(reader, depth + 1) ? read_value(reader, depth + 1) : NULL;
        if (item == NULL)
            return NULL;
        json_array_append_new(list, item);
        skip_blank_lines(reader);
        if (!take(reader, ",") && *reader->at != ']')
            return mca_null(fail(reader, "a comma or ] is expected"));
    }
    return g_steal_pointer(&list);
}

static json_t *
read_inline_table(Reader *reader, guint depth)
{
    g_autoptr(json_t) table = json_object();
    for (skip_spaces(reader); !take(reader, "}"); skip_spaces(reader)) {
        if (json_object_size(table) > 0 && !take(reader, ","))
            return mca_null(fail(reader, "a comma or } is expected"));
        if (!read_assignment(reader, table, depth))
            return NULL;
    }
    return g_steal_pointer(&table);
}

static json_t *
read_value(Reader *reader, guint depth)
{
    if (take(reader, "["))
        return read_list(reader, depth);
    if (take(reader, "{"))
        return read_inline_table(reader, depth);
    if (*reader->at != '"' && *reader->at != '\'')
        return read_word(reader);

    g_autofree char *text = read_string(reader, TRUE);
    return text != NULL ? json_string(text) : NULL;
}

/* Returns the table that the header opens. */
static json_t *
read_header(Reader *reader, json_t *table, guint *depth)
{
    gboolean is_list = take(reader, "[");
    g_autofree char *key = read_key(reader, &table, depth, ORIGIN_IMPLIED);
    if (key == NULL)
        return NULL;
    if (!take(reader, is_list ? "]]" : "]"))
        return mca_null(fail(reader, "a table's header is not closed"));

    Origin expected = is_list ? ORIGIN_TABLE_LIST : ORIGIN_IMPLIED;
    if (json_object_get(table, key) == NULL)
        json_object_set_new(table, key, mark(reader, is_list ? json_array() : json_object(), expected));
    json_t *child = json_object_get(table, key);
    if (origin_of(reader, child) != expected)
        return mca_null(fail(reader, "a table is defined twice"));
    if (!is_list)
        return mark(reader, child, ORIGIN_HEADER);

    json_t *element = json_object();
    json_array_append_new(child, element);
    return element;
}

json_t *
mca_toml_parse(const char *text, GError **error)
{
    g_autoptr(GHashTable) origins = g_hash_table_new(NULL, NULL);
    Reader reader = {.text = text, .origins = origins, .error = error};
    if (!g_utf8_validate(text, -1, &reader.at))
        return mca_null(fail(&reader, "not text in UTF-8"));
    reader.at = text;
    take(&reader, "\xef\xbb\xbf");

    g_autoptr(json_t) root = json_object();
    json_t *table = root;
    guint depth = 0;
    for (skip_blank_lines(&reader); *reader.at != '\0'; skip_blank_lines(&reader)) {
        if (take(&reader, "[")) {
            depth = 0;
            table = read_header(&reader, root, &depth);
            if (table == NULL)
                return NULL;
        } else if (!read_assignment(&reader, table, depth)) {
            return NULL;
        }
        skip_comment(&reader);
        if (*reader.at != '\0' && !take_line_end(&reader))
            return mca_null(fail(&reader, "the line should end here"));
    }
    return g_steal_pointer(&root);
}
