#include "common/document.h"

#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"
#include "common/yaml-reader.h"

#include <string.h>

typedef struct {
    const char *at;
    guint line;
} Cursor;

static void
skip_any_of(Cursor *cursor, const char *characters)
{
    for (; *cursor->at != '\0' && strchr(characters, *cursor->at) != NULL; cursor->at++)
        cursor->line += *cursor->at == '\n';
}

/* Steps over the next token that begins a value or a key, in JSON that is known to be valid. */
static void
skip_token(Cursor *cursor)
{
    skip_any_of(cursor, " \t\n,:]}");
    if (*cursor->at == '{' || *cursor->at == '[') {
        cursor->at++;
    } else if (*cursor->at == '"') {
        for (cursor->at++; *(cursor->at += strcspn(cursor->at, "\"\\")) == '\\';)
            cursor->at += 2;
        cursor->at++;
    } else {
        cursor->at += strcspn(cursor->at, " \t\n,]}");
    }
}

/* jansson keeps no positions, but it keeps the order, so the text and the tree can be walked in step. */
static gboolean
note_lines(Cursor *cursor, json_t *value, McaPlaces *places, guint depth)
{
    const char *key;
    size_t i;
    json_t *child;

    if (depth > MCA_MAX_DOCUMENT_DEPTH)
        return FALSE;
    skip_token(cursor);
    mca_places_note(places, value, cursor->line);

    json_array_foreach (value, i, child)
        if (!note_lines(cursor, child, places, depth + 1))
            return FALSE;
    json_object_foreach (value, key, child) {
        skip_token(cursor);
        if (!note_lines(cursor, child, places, depth + 1))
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
parse_json(const char *text, const char *file, McaPlaces *places, GError **error)
{
    g_autoptr(json_t) documents = json_array();
    const char *end = text + strlen(text);
    Cursor cursor = {text, 1};

    for (skip_any_of(&cursor, " \t\n"); cursor.at < end; skip_any_of(&cursor, " \t\n")) {
        json_error_t cause;
        json_t *root =
            json_loadb(cursor.at, end - cursor.at, JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
        if (root == NULL)
            return mca_null(fail_json(error, file, cursor.line, &cause));
        json_array_append_new(documents, root);

        const char *next = cursor.at + cause.position;
        mca_places_begin_document(places, file);
        if (!note_lines(&cursor, root, places, 0))
            return mca_null(mca_fail(error, MCA_ERROR_INVALID_MANIFEST,
                                     "%s:%u: nested more than %d deep, which no manifest is; remove it", file,
                                     cursor.line, MCA_MAX_DOCUMENT_DEPTH));
        for (; cursor.at < next; cursor.at++)
            cursor.line += *cursor.at == '\n';
    }
    return g_steal_pointer(&documents);
}

static gboolean
looks_like_json(const char *text)
{
    const char *first = text + strspn(text, " \t\n");
    return (*first == '{' || *first == '[') && first[strspn(first, " \t\n{[")] == '"';
}

json_t *
mca_document_parse(GBytes *bytes, const char *file, McaPlaces *places, GError **error)
{
    g_autofree char *text = mca_text_decode(bytes, error);
    if (text == NULL) {
        g_prefix_error(error, "%s:", file);
        return NULL;
    }
    if (!looks_like_json(text))
        return mca_yaml_read(text, file, places, error);

    /* libyaml refuses some valid JSON (surrogate pairs), and JSON objects joined by "---" are YAML. */
    g_autoptr(GError) cause = NULL;
    json_t *documents = parse_json(text, file, places, &cause);
    if (documents == NULL)
        documents = mca_yaml_read(text, file, places, NULL);
    if (documents == NULL)
        g_propagate_error(error, g_steal_pointer(&cause));
    return documents;
}
