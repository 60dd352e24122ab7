/* jansson with GLib's habits. */
#pragma once

#include <glib.h>
#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* The member at the dotted @path, such as "metadata.name"; NULL if it is missing or null. @object may be
 * NULL. */
json_t *mca_json_get(const json_t *object, const char *path);

/* The same, and also NULL if it is no string, or empty. */
const char *mca_json_get_string(const json_t *object, const char *path);

/* The strings of @array, which may be NULL. */
GStrv mca_json_to_strv(const json_t *array);
json_t *mca_json_from_strv(const char *const *strings);

/* @value as text, with a final newline. @flags are those of json_dumps(). */
GBytes *mca_json_dump(const json_t *value, size_t flags);

/* Whether the @length bytes at @text stand in a JSON string as they are, with no escape. */
gboolean mca_json_is_plain(const char *text, gsize length);

/* The closing quote of the string that opens at @quote, or NULL if there is none before @end. */
const char *mca_json_find_string_end(const char *quote, const char *end);

/* How many values the JSON in @text has, to within one for each document. It need not be valid. This takes no
 * memory, whereas jansson takes up to a hundred times that of the text. */
gsize mca_json_count_values(const char *text, gsize size);

typedef struct {
    gsize values;
    guint depth; /* 0 for a value with nothing in it */
    gsize bytes; /* of its compact text */
} McaJsonSize;

McaJsonSize mca_json_measure(json_t *value);

/* Reads one JSON value that a program wrote, of up to MCA_MAX_JSON_VALUES. The message quotes none of it. */
json_t *mca_json_load(GBytes *bytes, GError **error);

/* "a string", "a list" and so on, for messages. */
const char *mca_json_describe_type(json_type type);
