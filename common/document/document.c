#include "common/document/document.h"

#include "common/document/yaml-reader.h"
#include "common/error.h"
#include "common/text.h"

#include <string.h>

typedef struct {
    const char *at;
    const char *end;
    guint line;
    McaPlaces *places;
} Cursor;

static void
skip_any_of(Cursor *cursor, const char *characters)
{
    for (; cursor->at < cursor->end && strchr(characters, *cursor->at) != NULL; cursor->at++)
        cursor->line += *cursor->at == '\n';
}

/* Steps over the next token that begins a value or a key, in a list or mapping that is known to be valid. */
static void
skip_token(Cursor *cursor)
{
    skip_any_of(cursor, " \t\n,:]}");
    if (*cursor->at == '{' || *cursor->at == '[') {
        cursor->at++;
    } else if (*cursor->at == '"') {
        for (cursor->at++; *cursor->at != '"';)
            cursor->at += *cursor->at == '\\' ? 2 : 1;
        cursor->at++;
    } else {
        while (strchr(" \t\n,]}", *cursor->at) == NULL)
            cursor->at++;
    }
}

/* jansson keeps no positions, but it keeps the order, so the text and the tree can be walked in step. */
static gboolean
note_lines(Cursor *cursor, const char *name, json_t *value, guint depth, GError **error)
{
    const char *key;
    size_t i;
    json_t *child;

    skip_token(cursor);
    if (!mca_yaml_check_bounds(name, json_string_length(value), depth, error))
        return FALSE;
    mca_places_note(cursor->places, value, cursor->line);

    json_array_foreach (value, i, child)
        if (!note_lines(cursor, "", child, depth + 1, error))
            return FALSE;
    json_object_foreach (value, key, child) {
        skip_token(cursor);
        if (!note_lines(cursor, key, child, depth + 1, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean
fail_json(GError **error, const char *file, guint first_line, json_error_t *cause)
{
    /* jansson quotes the text at the fault, which may be a secret. A repeated key is not one. */
    char *quotation = strstr(cause->text, " near '");
    if (quotation != NULL && json_error_code(cause) != json_error_duplicate_key)
        *quotation = '\0';
    return mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "%s:%u: not valid JSON: %s; correct the syntax there",
                    file, first_line + MAX(cause->line, 1) - 1, cause->text);
}

static json_t *
parse_json(Cursor cursor, const char *file, McaTally *tally, GError **error)
{
    g_autoptr(json_t) documents = json_array();

    if (!mca_tally_add(tally, MCA_TALLY_VALUES, mca_json_count_values(cursor.at, cursor.end - cursor.at),
                       error))
        return mca_null(mca_prefix_error(error, "%s:1", file));

    for (skip_any_of(&cursor, " \t\n"); cursor.at < cursor.end; skip_any_of(&cursor, " \t\n")) {
        json_error_t cause;
        json_t *root = json_loadb(cursor.at, cursor.end - cursor.at,
                                  JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
        if (root == NULL)
            return mca_null(fail_json(error, file, cursor.line, &cause));
        json_array_append_new(documents, root);

        const char *next = cursor.at + cause.position;
        mca_places_begin_document(cursor.places, file);
        if (!mca_tally_add(tally, MCA_TALLY_DOCUMENTS, 1, error) || !note_lines(&cursor, "", root, 0, error))
            return mca_null(mca_prefix_error(error, "%s:%u", file, cursor.line));
        for (; cursor.at < next; cursor.at++)
            cursor.line += *cursor.at == '\n';
    }
    return g_steal_pointer(&documents);
}

static gboolean
looks_like_json(Cursor cursor)
{
    skip_any_of(&cursor, " \t\n");
    const char *first = cursor.at;
    skip_any_of(&cursor, " \t\n{[");
    return cursor.at > first && cursor.at < cursor.end && *cursor.at == '"';
}

static json_t *
parse_text(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(text, &size);
    if (size == 0)
        return json_array();

    const Cursor start = {data, data + size, 1, places};
    if (!looks_like_json(start))
        return mca_yaml_read(text, file, places, tally, error);

    g_autoptr(GError) cause = NULL;
    McaTally before = *tally;
    json_t *documents = parse_json(start, file, tally, &cause);

    /* libyaml refuses some valid JSON (surrogate pairs), and JSON objects joined by "---" are YAML. */
    if (documents == NULL && !tally->exceeded) {
        documents = mca_yaml_read(text, file, places, &before, NULL);
        if (documents != NULL || before.used[MCA_TALLY_VALUES] > tally->used[MCA_TALLY_VALUES])
            *tally = before;
    }
    if (documents == NULL)
        g_propagate_error(error, g_steal_pointer(&cause));
    return documents;
}

json_t *
mca_document_parse(GBytes *bytes, const char *file, McaPlaces *places, GError **error)
{
    McaTally *tally = places != NULL ? mca_places_get_tally(places) : &(McaTally){0};
    if (tally->exceeded)
        return json_array();
    if (!mca_tally_add(tally, MCA_TALLY_BYTES, g_bytes_get_size(bytes), error))
        return mca_null(mca_prefix_error(error, "%s:1", file));

    g_autoptr(GBytes) text = mca_text_normalize(bytes, error);
    if (text == NULL) {
        g_prefix_error(error, "%s:", file);
        return NULL;
    }
    return parse_text(text, file, places, tally, error);
}
