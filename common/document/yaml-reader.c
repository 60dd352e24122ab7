#include "common/document/yaml-reader.h"

#include "common/document/template.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>
#include <yaml.h>

#define PASTE_FAULT_LINES 2 /* how far above a syntax error its cause is looked for */
#define MAX_TAG_WORDS 100
#define MAX_NUMBER_BYTES 400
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
    GBytes *text;
    const char *file;
    McaPlaces *places;
    McaTally *tally;
    GHashTable *anchors;
    Weight weight;
} Reader;

/* What libyaml has yet to read. */
typedef struct {
    const char *rest;
    gsize size;
    gboolean lacks_line_end;
} Input;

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

/* For a failure whose message lacks its place. */
static gboolean
fail_here(Reader *reader, const yaml_event_t *event, GError **error)
{
    return mca_prefix_error(error, "%s:%zu", reader->file, event->start_mark.line + 1);
}

gboolean
mca_yaml_check_bounds(const char *key, gsize string_bytes, guint depth, GError **error)
{
    if (depth > MCA_MAX_DOCUMENT_DEPTH)
        return mca_fail(error, MCA_ERROR_INVALID_MANIFEST,
                        "nested more than %d deep, which no manifest is; remove it", MCA_MAX_DOCUMENT_DEPTH);
    if (strlen(key) > MCA_MAX_KEY_BYTES)
        return mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "a key is longer than %d bytes; remove it",
                        MCA_MAX_KEY_BYTES);
    if (string_bytes > MCA_MAX_STRING_BYTES && g_ascii_strcasecmp(key, "source") != 0)
        return mca_fail(error, MCA_ERROR_INVALID_MANIFEST,
                        "a string is longer than %zu MiB, which only a file's source may be; shorten it",
                        MCA_MAX_STRING_BYTES / MCA_MIB);
    return TRUE;
}

static const char *
find_line(const char *text, gsize line)
{
    for (; line > 0 && text != NULL; line--)
        if ((text = strchr(text, '\n')) != NULL)
            text++;
    return text != NULL ? text : "";
}

/* What a web page, a chat, a template or a merge leaves behind, or NULL. */
static const char *
find_paste_fault(const char *line)
{
    const char *start = line + strspn(line, " ");

    if (g_str_has_prefix(start, "```"))
        return "this is a Markdown fence; remove it";
    if (g_str_has_prefix(start, "//"))
        return "neither YAML nor JSON has // comments; remove it";
    if (g_str_has_prefix(start, "{{") || g_str_has_prefix(start, "{%"))
        return "this line " MCA_TEMPLATE_FAULT;
    if (g_str_has_prefix(line, "<<<<<<< "))
        return "this is the mark of a merge conflict; resolve it";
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
    if (parser->error == YAML_MEMORY_ERROR)
        return fail_at(reader, parser->mark, error, "out of memory; allow the agent more");

    g_autofree char *text = mca_text_from_bytes(reader->text);
    yaml_mark_t mark = parser->problem_mark;
    if (parser->error == YAML_READER_ERROR)
        for (gsize i = 0; i < parser->problem_offset && text[i] != '\0'; i++)
            mark.line += text[i] == '\n';
    const char *line = find_line(text, mark.line);
    if (line[strspn(line, " ")] == '\t')
        return fail_at(reader, mark, error, "not valid YAML: a tab is used as indentation; use spaces");

    /* libyaml takes such a line for the start of a text, and stumbles only at the next key. */
    for (gsize back = 0; back <= MIN(mark.line, PASTE_FAULT_LINES); back++) {
        const char *fault = find_paste_fault(find_line(text, mark.line - back));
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
    if ((!g_ascii_isdigit(*digits) && *digits != '.') || strlen(digits) > MAX_NUMBER_BYTES ||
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
        return mca_null(
            fail_at(reader, event->start_mark, error,
                    "a tag is not understood; write the value itself, in quotes if it starts with !"));

    reader->weight.bytes += event->data.scalar.length;
    gboolean typed =
        tag != NULL ? !g_str_equal(tag, YAML_STR_TAG) : event->data.scalar.style == YAML_PLAIN_SCALAR_STYLE;
    json_t *value = typed ? mca_yaml_read_plain(text) : json_string(text);
    if (json_is_integer(value) && text[0] == '0' && text[1] != '\0' && text[1] != 'x')
        mca_places_note_octal(reader->places, value);
    return value;
}

static json_t *read_value(Reader *reader, const char *key, const yaml_event_t *event, guint depth,
                          GError **error);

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

        json_t *item = read_value(reader, "", &event, depth + 1, error);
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

static gboolean
fail_repeated(Reader *reader, const yaml_event_t *key, const json_t *earlier, GError **error)
{
    static const char cure[] = "keep one, or put --- between two documents";
    const char *name = (const char *)key->data.scalar.value;

    if (json_is_null(earlier) || !mca_text_looks_like_key(name))
        return fail_at(reader, key->start_mark, error, "a key is repeated; %s", cure);
    return fail_at(reader, key->start_mark, error, "the key \"%s\" is repeated; %s", name, cure);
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
            return mca_null(fail_repeated(reader, &key, json_object_get(object, name), error));
        reader->weight.bytes += key.data.scalar.length;
        if (!next_event(reader, &start, error))
            return NULL;
        json_t *value = read_value(reader, name, &start, depth + 1, error);
        if (value == NULL)
            return NULL;
        if (start.type != YAML_ALIAS_EVENT)
            mca_places_note(reader->places, value, key.start_mark.line + 1);
        json_object_set_new(object, name, value);
    }
}

static json_t *
read_alias(Reader *reader, const char *key, const yaml_event_t *event, GError **error)
{
    const Anchor *anchor = g_hash_table_lookup(reader->anchors, event->data.alias.anchor);
    if (anchor == NULL)
        return mca_null(fail_at(reader, event->start_mark, error,
                                "an alias names no earlier anchor; a value that starts with * needs quotes"));

    if (!mca_yaml_check_bounds(key, json_string_length(anchor->value), 0, error))
        return mca_null(fail_here(reader, event, error));

    reader->weight.values += anchor->weight.values;
    reader->weight.bytes += anchor->weight.bytes;
    if (!mca_tally_add(reader->tally, MCA_TALLY_VALUES, anchor->weight.values, NULL) ||
        !mca_tally_add(reader->tally, MCA_TALLY_BYTES, anchor->weight.bytes, NULL))
        return mca_null(fail_at(reader, event->start_mark, error,
                                "aliases expand to more than any manifest holds; use fewer"));
    return json_incref(anchor->value);
}

static json_t *
read_value(Reader *reader, const char *key, const yaml_event_t *event, guint depth, GError **error)
{
    if (event->type == YAML_ALIAS_EVENT)
        return read_alias(reader, key, event, error);
    if (!mca_yaml_check_bounds(key, event->type == YAML_SCALAR_EVENT ? event->data.scalar.length : 0, depth,
                               error) ||
        !mca_tally_add(reader->tally, MCA_TALLY_VALUES, 1, error))
        return mca_null(fail_here(reader, event, error));
    if (g_hash_table_size(reader->anchors) > MCA_MAX_YAML_ANCHORS)
        return mca_null(fail_at(reader, event->start_mark, error, "more than %d anchors; use fewer",
                                MCA_MAX_YAML_ANCHORS));

    Weight before = reader->weight;
    reader->weight.values++;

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

/* libyaml compares each %TAG directive with all before it, before we see the first. */
static gboolean
has_many_tag_words(const char *text, gsize size)
{
    guint count = 0;
    for (const char *at = text; (at = memmem(at, text + size - at, "%TAG", strlen("%TAG"))) != NULL; at++)
        if (++count > MAX_TAG_WORDS)
            return TRUE;
    return FALSE;
}

static gboolean
begin_document(Reader *reader, const yaml_event_t *event, GError **error)
{
    /* Its prefix would be copied into every tag that uses it. */
    if (event->data.document_start.tag_directives.start != event->data.document_start.tag_directives.end)
        return fail_at(reader, event->start_mark, error, "%%TAG is not understood; remove it");
    if (!mca_tally_add(reader->tally, MCA_TALLY_DOCUMENTS, 1, error))
        return fail_here(reader, event, error);

    mca_places_begin_document(reader->places, reader->file);
    g_hash_table_remove_all(reader->anchors);
    return TRUE;
}

/* Ends the last line, or a block of text there would be a byte short of the one in the clean file. */
static int
feed_parser(void *data, guchar *buffer, size_t room, size_t *given)
{
    Input *input = data;

    *given = MIN(room, input->size);
    memcpy(buffer, input->rest, *given);
    input->rest += *given;
    input->size -= *given;
    if (*given < room && input->lacks_line_end) {
        buffer[(*given)++] = '\n';
        input->lacks_line_end = FALSE;
    }
    return TRUE;
}

json_t *
mca_yaml_read(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(text, &size);
    if (has_many_tag_words(data, size))
        return mca_null(
            mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "%s:1: %%TAG is not understood; remove it", file));

    Input input = {data, size, data[size - 1] != '\n'};
    g_auto(yaml_parser_t) parser = {0};
    if (!yaml_parser_initialize(&parser))
        g_error("out of memory");
    yaml_parser_set_input(&parser, feed_parser, &input);

    g_autoptr(GHashTable) anchors = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, anchor_free);
    g_autoptr(json_t) documents = json_array();
    Reader reader = {&parser, text, file, places, tally, anchors};

    for (;;) {
        g_auto(yaml_event_t) event = {0};
        if (!next_event(&reader, &event, error))
            return NULL;
        if (event.type == YAML_STREAM_END_EVENT)
            return g_steal_pointer(&documents);
        if (event.type == YAML_DOCUMENT_START_EVENT) {
            if (!begin_document(&reader, &event, error))
                return NULL;
        } else if (event.type != YAML_STREAM_START_EVENT && event.type != YAML_DOCUMENT_END_EVENT) {
            g_autoptr(json_t) root = read_value(&reader, "", &event, 0, error);
            if (root == NULL)
                return NULL;
            if (!json_is_null(root))
                json_array_append(documents, root);
        }
    }
}
