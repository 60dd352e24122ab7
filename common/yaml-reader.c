#include "common/yaml-reader.h"

#include "common/error.h"
#include "common/limits.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <yaml.h>

#define PASTE_FAULT_LINES 2 /* how far above a syntax error its cause is looked for */
#define NO_BREAK_SPACE "\xc2\xa0"
#define NO_BREAK_SPACE_FAULT "a no-break space (U+00A0) stands for a space; replace it with one"

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_parser_t, yaml_parser_delete)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(yaml_event_t, yaml_event_delete)

/* What a document weighs with its aliases expanded. They share their value here, but not once written out. */
typedef struct {
    gsize values;
    gsize bytes;
} Weight;

typedef struct {
    json_t *value;
    Weight weight;
} Anchor;

typedef struct {
    yaml_parser_t *parser;
    const char *text;
    const char *file;
    McaPlaces *places;
    GHashTable *anchors;
    Weight weight;
} Reader;

static void
anchor_free(gpointer data)
{
    Anchor *anchor = data;
    json_decref(anchor->value);
    g_free(anchor);
}

G_GNUC_PRINTF(4, 5)
static gboolean
fail_at(Reader *reader, yaml_mark_t mark, GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);
    return mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "%s:%zu: %s", reader->file, mark.line + 1, message);
}

static const char *
find_line(const char *text, gsize line)
{
    for (; line > 0 && text != NULL; line--)
        if ((text = strchr(text, '\n')) != NULL)
            text++;
    return text != NULL ? text : "";
}

/* What pasting from a web page or a chat leaves behind, or NULL. */
static const char *
find_paste_fault(const char *line)
{
    const char *start = line + strspn(line, " ");

    if (g_str_has_prefix(start, "```"))
        return "this is a Markdown fence; remove it";
    if (g_str_has_prefix(start, "//"))
        return "neither YAML nor JSON has // comments; remove it";
    if (g_strstr_len(line, (gssize)strcspn(line, "\n"), ":" NO_BREAK_SPACE) != NULL)
        return NO_BREAK_SPACE_FAULT;
    return NULL;
}

static gboolean
next_event(Reader *reader, yaml_event_t *event, GError **error)
{
    yaml_parser_t *parser = reader->parser;
    if (yaml_parser_parse(parser, event))
        return TRUE;

    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR)
        for (gsize i = 0; i < parser->problem_offset && reader->text[i] != '\0'; i++)
            mark.line += reader->text[i] == '\n';
    const char *line = find_line(reader->text, mark.line);
    if (line[strspn(line, " ")] == '\t')
        return fail_at(reader, mark, error, "not valid YAML: a tab is used as indentation; use spaces");

    /* libyaml takes such a line for the start of a text, and stumbles only at the next key. */
    for (gsize back = 0; back <= MIN(mark.line, PASTE_FAULT_LINES); back++) {
        const char *fault = find_paste_fault(find_line(reader->text, mark.line - back));
        if (fault != NULL)
            return fail_at(reader, (yaml_mark_t){.line = mark.line - back}, error, "%s", fault);
    }
    if (parser->context != NULL)
        return fail_at(reader, mark, error,
                       "not valid YAML: %s %s from line %zu; check the indentation and quotes",
                       parser->problem, parser->context, parser->context_mark.line + 1);
    return fail_at(reader, mark, error, "not valid YAML: %s; check the indentation and quotes",
                   parser->problem);
}

static json_t *
read_number(const char *text)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if ((!g_ascii_isdigit(*digits) && *digits != '.') ||
        digits[strspn(digits, "0123456789abcdefABCDEFxo_.+-")] != '\0')
        return NULL;

    g_autoptr(GString) plain = g_string_new(text);
    g_string_replace(plain, "_", "", 0);
    if (g_str_has_prefix(digits, "0o"))
        g_string_erase(plain, digits - text + 1, 1);

    char *end;
    errno = 0;
    gint64 integer = g_ascii_strtoll(plain->str, &end, 0);
    if (*end == '\0' && errno == 0)
        return json_integer(integer);

    double real = g_ascii_strtod(plain->str, &end);
    return *end == '\0' && isfinite(real) && strchr(text, 'x') == NULL ? json_real(real) : NULL;
}

json_t *
mca_yaml_read_plain(const char *text)
{
    static const char *const nulls[] = {"", "~", "null", "Null", "NULL", NULL};
    static const char *const trues[] = {"true", "True", "TRUE", "yes", "Yes", "YES",
                                        "on",   "On",   "ON",   "y",   "Y",   NULL};
    static const char *const falses[] = {"false", "False", "FALSE", "no", "No", "NO",
                                         "off",   "Off",   "OFF",   "n",  "N",  NULL};

    if (g_strv_contains(nulls, text))
        return json_null();
    if (g_strv_contains(trues, text))
        return json_true();
    if (g_strv_contains(falses, text))
        return json_false();
    json_t *number = read_number(text);
    return number != NULL ? number : json_string(text);
}

static json_t *
read_scalar(Reader *reader, const yaml_event_t *event, GError **error)
{
    const char *text = (const char *)event->data.scalar.value;
    const char *tag = (const char *)event->data.scalar.tag;

    if (strlen(text) != event->data.scalar.length)
        return mca_null(fail_at(reader, event->start_mark, error, "a string holds a NUL; remove it"));
    if (tag != NULL && (!g_str_has_prefix(tag, "tag:yaml.org,2002:") || g_str_has_suffix(tag, ":binary")))
        return mca_null(fail_at(reader, event->start_mark, error,
                                "the tag %s is not understood; write the value itself", tag));

    reader->weight.bytes += event->data.scalar.length;
    gboolean typed =
        tag != NULL ? !g_str_equal(tag, YAML_STR_TAG) : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    return typed ? mca_yaml_read_plain(text) : json_string(text);
}

static json_t *read_value(Reader *reader, const yaml_event_t *event, guint depth, GError **error);

static json_t *
read_sequence(Reader *reader, guint depth, GError **error)
{
    g_autoptr(json_t) array = json_array();
    for (;;) {
        g_auto(yaml_event_t) event = {0};
        if (!next_event(reader, &event, error))
            return NULL;
        if (event.type == YAML_SEQUENCE_END_EVENT)
            return g_steal_pointer(&array);

        json_t *item = read_value(reader, &event, depth + 1, error);
        if (item == NULL)
            return NULL;
        json_array_append_new(array, item);
    }
}

/* Gives @object the members of the mappings under its merge key that it lacks. */
static gboolean
apply_merge_key(json_t *object)
{
    g_autoptr(json_t) merged = json_incref(json_object_get(object, "<<"));
    if (merged == NULL)
        return TRUE;
    json_object_del(object, "<<");
    if (!json_is_array(merged))
        return json_object_update_missing(object, merged) == 0;

    size_t i;
    json_t *item;
    json_array_foreach (merged, i, item)
        if (json_object_update_missing(object, item) != 0)
            return FALSE;
    return TRUE;
}

static json_t *
read_mapping(Reader *reader, guint depth, GError **error)
{
    g_autoptr(json_t) object = json_object();
    for (;;) {
        g_auto(yaml_event_t) key = {0};
        g_auto(yaml_event_t) start = {0};
        if (!next_event(reader, &key, error))
            return NULL;
        if (key.type == YAML_MAPPING_END_EVENT) {
            if (!apply_merge_key(object))
                return mca_null(fail_at(reader, key.start_mark, error,
                                        "<< takes a mapping or a list of them; give it one"));
            return g_steal_pointer(&object);
        }
        if (key.type != YAML_SCALAR_EVENT)
            return mca_null(fail_at(reader, key.start_mark, error,
                                    "a key is not a string; if this is a {{ template }}, fill it in first"));

        const char *name = (const char *)key.data.scalar.value;
        /* As indentation it is valid YAML, and would turn all below it into unknown keys. */
        if (g_str_has_prefix(name, NO_BREAK_SPACE) || g_str_has_suffix(name, NO_BREAK_SPACE))
            return mca_null(fail_at(reader, key.start_mark, error, NO_BREAK_SPACE_FAULT));
        if (json_object_get(object, name) != NULL)
            return mca_null(fail_at(reader, key.start_mark, error,
                                    "the key \"%s\" is repeated; keep one, or put --- between two documents",
                                    name));
        if (!next_event(reader, &start, error))
            return NULL;
        json_t *value = read_value(reader, &start, depth + 1, error);
        if (value == NULL)
            return NULL;
        if (start.type != YAML_ALIAS_EVENT)
            mca_places_note(reader->places, value, key.start_mark.line + 1);
        json_object_set_new(object, name, value);
    }
}

static json_t *
read_alias(Reader *reader, const yaml_event_t *event, GError **error)
{
    const Anchor *anchor = g_hash_table_lookup(reader->anchors, event->data.alias.anchor);
    if (anchor == NULL)
        return mca_null(fail_at(reader, event->start_mark, error,
                                "an alias names no earlier anchor; a value that starts with * needs quotes"));

    reader->weight.values += anchor->weight.values;
    reader->weight.bytes += anchor->weight.bytes;
    if (reader->weight.values > MCA_MAX_DOCUMENT_VALUES || reader->weight.bytes > MCA_MAX_MANIFEST_BYTES)
        return mca_null(fail_at(reader, event->start_mark, error,
                                "aliases expand to more than any manifest holds; use fewer"));
    return json_incref(anchor->value);
}

static json_t *
read_value(Reader *reader, const yaml_event_t *event, guint depth, GError **error)
{
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, event, error);
    if (depth > MCA_MAX_DOCUMENT_DEPTH)
        return mca_null(fail_at(reader, event->start_mark, error,
                                "nested more than %d deep, which no manifest is; remove it",
                                MCA_MAX_DOCUMENT_DEPTH));

    Weight before = reader->weight;
    if (++reader->weight.values > MCA_MAX_DOCUMENT_VALUES)
        return mca_null(fail_at(reader, event->start_mark, error, "more than %d values; split the file",
                                MCA_MAX_DOCUMENT_VALUES));

    json_t *value;
    const yaml_char_t *name;
    if (event->type == YAML_SCALAR_EVENT) {
        value = read_scalar(reader, event, error);
        name = event->data.scalar.anchor;
    } else if (event->type == YAML_SEQUENCE_START_EVENT) {
        value = read_sequence(reader, depth, error);
        name = event->data.sequence_start.anchor;
    } else {
        value = read_mapping(reader, depth, error);
        name = event->data.mapping_start.anchor;
    }
    if (value == NULL)
        return NULL;

    mca_places_note(reader->places, value, event->start_mark.line + 1);
    if (name != NULL) {
        Anchor anchor = {json_incref(value),
                         {reader->weight.values - before.values, reader->weight.bytes - before.bytes}};
        g_hash_table_insert(reader->anchors, g_strdup((const char *)name), g_memdup2(&anchor, sizeof anchor));
    }
    return value;
}

json_t *
mca_yaml_read(const char *text, const char *file, McaPlaces *places, GError **error)
{
    g_auto(yaml_parser_t) parser = {0};
    if (!yaml_parser_initialize(&parser))
        g_error("out of memory");
    yaml_parser_set_input_string(&parser, (const guchar *)text, strlen(text));

    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, anchor_free);
    g_autoptr(json_t) documents = json_array();
    Reader reader = {&parser, text, file, places, anchors};

    for (;;) {
        g_auto(yaml_event_t) event = {0};
        if (!next_event(&reader, &event, error))
            return NULL;
        if (event.type == YAML_STREAM_END_EVENT)
            return g_steal_pointer(&documents);
        if (event.type == YAML_DOCUMENT_START_EVENT) {
            mca_places_begin_document(places, file);
            g_hash_table_remove_all(anchors);
        } else if (event.type != YAML_STREAM_START_EVENT && event.type != YAML_DOCUMENT_END_EVENT) {
            g_autoptr(json_t) root = read_value(&reader, &event, 0, error);
            if (root == NULL)
                return NULL;
            if (!json_is_null(root))
                json_array_append(documents, root);
        }
    }
}
