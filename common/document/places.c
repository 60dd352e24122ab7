#include "common/document/places.h"

#include "common/text.h"

/* Every entry of a config keeps a description of its place. */
#define MAX_FILE_NAME_BYTES 400
#define MAX_OBJECT_BYTES 300

typedef struct {
    char *file;
    char *object;
} Document;

typedef struct {
    Document *document;
    guint line;
} Place;

struct McaPlaces {
    GPtrArray *documents;
    GHashTable *values; /* json_t to Place */
    GHashTable *octals; /* those of the values that were written so */
    McaTally tally;
};

static void
document_free(gpointer data)
{
    Document *document = data;
    g_free(document->file);
    g_free(document->object);
    g_free(document);
}

static void
value_unref(gpointer value)
{
    json_decref(value);
}

McaPlaces *
mca_places_new(void)
{
    McaPlaces *places = g_new0(McaPlaces, 1);
    places->documents = g_ptr_array_new_with_free_func(document_free);
    places->values = g_hash_table_new_full(NULL, NULL, value_unref, g_free);
    places->octals = g_hash_table_new_full(NULL, NULL, value_unref, NULL);
    return places;
}

void
mca_places_free(McaPlaces *places)
{
    if (places == NULL)
        return;
    g_hash_table_unref(places->octals);
    g_hash_table_unref(places->values);
    g_ptr_array_unref(places->documents);
    g_free(places);
}

void
mca_places_begin_document(McaPlaces *places, const char *file)
{
    if (places == NULL)
        return;
    Document *document = g_new0(Document, 1);
    document->file = mca_text_abridge(file, MAX_FILE_NAME_BYTES);
    g_ptr_array_add(places->documents, document);
}

static const Place *
find(const McaPlaces *places, const json_t *value)
{
    return places != NULL ? g_hash_table_lookup(places->values, value) : NULL;
}

McaTally *
mca_places_get_tally(McaPlaces *places)
{
    return places != NULL ? &places->tally : NULL;
}

gboolean
mca_places_have(const McaPlaces *places, const json_t *value)
{
    return find(places, value) != NULL;
}

static void
set(McaPlaces *places, json_t *value, Place place)
{
    /* jansson has a single true, false and null. */
    if (!json_is_boolean(value) && !json_is_null(value))
        g_hash_table_insert(places->values, json_incref(value), g_memdup2(&place, sizeof place));
}

void
mca_places_note(McaPlaces *places, json_t *value, guint line)
{
    if (places != NULL)
        set(places, value, (Place){places->documents->pdata[places->documents->len - 1], line});
}

void
mca_places_note_octal(McaPlaces *places, json_t *number)
{
    if (places != NULL)
        g_hash_table_add(places->octals, json_incref(number));
}

gboolean
mca_places_is_octal(const McaPlaces *places, const json_t *number)
{
    return places != NULL && g_hash_table_contains(places->octals, number);
}

static void
move_to(McaPlaces *places, json_t *value, Document *document)
{
    Place *place = g_hash_table_lookup(places->values, value);
    const char *key;
    size_t i;
    json_t *child;

    if (place == NULL || place->document == document)
        return;
    place->document = document;
    json_array_foreach (value, i, child)
        move_to(places, child, document);
    json_object_foreach (value, key, child)
        move_to(places, child, document);
}

void
mca_places_name_object(McaPlaces *places, json_t *value, const char *object)
{
    const Place *place = find(places, value);
    if (place == NULL)
        return;

    /* One document may hold a list of objects. */
    mca_places_begin_document(places, place->document->file);
    Document *document = places->documents->pdata[places->documents->len - 1];
    document->object = mca_text_abridge(object, MAX_OBJECT_BYTES);
    move_to(places, value, document);
}

json_t *
mca_places_inherit(McaPlaces *places, json_t *value, const json_t *model)
{
    const Place *place = find(places, model);
    if (place != NULL)
        set(places, value, *place);
    return value;
}

char *
mca_places_describe(const McaPlaces *places, const json_t *value, const json_t *parent)
{
    const Place *place = find(places, value);
    if (place == NULL)
        place = find(places, parent);
    if (place == NULL)
        return g_strdup("config");
    if (place->document->object == NULL)
        return g_strdup_printf("%s:%u", place->document->file, place->line);
    return g_strdup_printf("%s:%u: %s", place->document->file, place->line, place->document->object);
}

json_t *
mca_places_locate(const McaPlaces *places, const json_t *value, const json_t *parent)
{
    const Place *place = find(places, mca_places_have(places, value) ? value : parent);
    if (place == NULL)
        return json_pack("{s:n, s:n, s:n}", "file", "line", "object");
    return json_pack("{s:s, s:I, s:s?}", "file", place->document->file, "line", (json_int_t)place->line,
                     "object", place->document->object);
}
