/* jansson checks the text and builds the tree. But it keeps no positions, and it decodes strings one
 * character at a time, whereas a config is nearly all strings that need no decoding. So it is given "" for
 * each such value. Text and tree are then walked in step, to put those in and to note the lines. */
#include "common/document/json-reader.h"

#include "common/document/yaml-reader.h"
#include "common/error.h"

#include <string.h>

#define SPACES " \t\n"
#define EMPTY_STRING "\"\""

typedef struct {
    const char *at;
    const char *end;
    guint line;
    McaPlaces *places;
} Cursor;

typedef struct {
    Cursor cursor;
    const char *string_end; /* just past the last string that was begun */
} Feed;

static Cursor
start_at(GBytes *text, McaPlaces *places)
{
    gsize size;
    const char *data = g_bytes_get_data(text, &size);
    return (Cursor){data, data + size, 1, places};
}

static void
skip_any_of(Cursor *cursor, const char *characters)
{
    for (; cursor->at < cursor->end && strchr(characters, *cursor->at) != NULL; cursor->at++)
        cursor->line += *cursor->at == '\n';
}

static gboolean
is_plain_value(const char *opening, const char *closing, const char *end)
{
    Cursor next = {closing + 1, end};
    skip_any_of(&next, SPACES);
    return (next.at == end || *next.at != ':') && mca_json_is_plain(opening + 1, closing - opening - 1);
}

/* Each piece lies within one string, or between two. */
static size_t
feed_piece(void *piece, size_t room, void *data)
{
    Feed *feed = data;
    Cursor *cursor = &feed->cursor;
    const char *at = cursor->at;

    if (at >= feed->string_end && at < cursor->end && *at == '"') {
        const char *closing = mca_json_find_string_end(at, cursor->end);
        feed->string_end = closing != NULL ? closing + 1 : cursor->end;
        if (closing != NULL && is_plain_value(at, closing, cursor->end)) {
            cursor->at = feed->string_end;
            return g_strlcpy(piece, EMPTY_STRING, room);
        }
    }

    gsize size = MIN(room, (gsize)(cursor->end - at));
    const char *stop = at < feed->string_end ? feed->string_end : memchr(at, '"', size);
    if (stop != NULL)
        size = MIN(size, (gsize)(stop - at));
    memcpy(piece, at, size);
    cursor->at += size;
    return size;
}

/* Steps over the next key, value or bracket of a document that is known to be valid. Returns its start. */
static const char *
take_token(Cursor *cursor)
{
    skip_any_of(cursor, SPACES ",:");
    const char *start = cursor->at++;

    if (*start == '"')
        cursor->at = mca_json_find_string_end(start, cursor->end) + 1;
    else if (strchr("{[]}", *start) == NULL)
        while (strchr(SPACES ",]}", *cursor->at) == NULL)
            cursor->at++;
    return start;
}

static gboolean
complete(Cursor *cursor, const char *name, json_t *value, guint depth, GError **error)
{
    const char *token = take_token(cursor);
    gboolean withheld = json_is_string(value) && json_string_length(value) == 0;
    gsize length = withheld ? cursor->at - token - strlen(EMPTY_STRING) : json_string_length(value);
    const char *key;
    size_t i;
    json_t *child;

    if (!mca_yaml_check_bounds(name, length, depth, error))
        return FALSE;
    if (withheld)
        json_string_setn_nocheck(value, token + 1, length);
    mca_places_note(cursor->places, value, cursor->line);

    json_array_foreach (value, i, child)
        if (!complete(cursor, "", child, depth + 1, error))
            return FALSE;
    json_object_foreach (value, key, child) {
        take_token(cursor);
        if (!complete(cursor, key, child, depth + 1, error))
            return FALSE;
    }
    if (json_is_array(value) || json_is_object(value))
        take_token(cursor);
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

json_t *
mca_json_read(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error)
{
    g_autoptr(json_t) documents = json_array();
    Cursor cursor = start_at(text, places);

    if (!mca_tally_add(tally, MCA_TALLY_VALUES, mca_json_count_values(cursor.at, cursor.end - cursor.at),
                       error))
        return mca_null(mca_prefix_error(error, "%s:1", file));

    for (skip_any_of(&cursor, SPACES); cursor.at < cursor.end; skip_any_of(&cursor, SPACES)) {
        json_error_t cause;
        json_t *root = json_load_callback(feed_piece, &(Feed){cursor, cursor.at},
                                          JSON_DISABLE_EOF_CHECK | JSON_REJECT_DUPLICATES, &cause);
        if (root == NULL)
            return mca_null(fail_json(error, file, cursor.line, &cause));
        json_array_append_new(documents, root);

        mca_places_begin_document(places, file);
        if (!mca_tally_add(tally, MCA_TALLY_DOCUMENTS, 1, error) || !complete(&cursor, "", root, 0, error))
            return mca_null(mca_prefix_error(error, "%s:%u", file, cursor.line));
    }
    return g_steal_pointer(&documents);
}

gboolean
mca_json_is_likely(GBytes *text)
{
    Cursor cursor = start_at(text, NULL);

    skip_any_of(&cursor, SPACES);
    const char *first = cursor.at;
    skip_any_of(&cursor, SPACES "{[");
    return cursor.at > first && cursor.at < cursor.end && *cursor.at == '"';
}
