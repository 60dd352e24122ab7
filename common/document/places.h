/* Where each value of a document was read, so that a message can name file, line and object. */
#pragma once

#include "common/document/json.h"
#include "common/document/tally.h"

/* It keeps the values alive, so one that moves into another tree keeps its place. Every function takes NULL.
 */
typedef struct McaPlaces McaPlaces;

McaPlaces *mca_places_new(void);
void mca_places_free(McaPlaces *places);

/* What the documents have used up so far; NULL for NULL. */
McaTally *mca_places_get_tally(McaPlaces *places);

/* Whether @value was read from a document, or stands for one that was. */
gboolean mca_places_have(const McaPlaces *places, const json_t *value);

/* For the readers: the values noted from now on belong to a new document of @file. */
void mca_places_begin_document(McaPlaces *places, const char *file);
void mca_places_note(McaPlaces *places, json_t *value, guint line);

/* Whether @number was written as 0620 and not as 400, which the tree does not tell. */
void mca_places_note_octal(McaPlaces *places, json_t *number);
gboolean mca_places_is_octal(const McaPlaces *places, const json_t *number);

/* Says that @value and all within it belong to @object, such as "MachineConfig 50-chrony". */
void mca_places_name_object(McaPlaces *places, json_t *value, const char *object);

/* Gives @value, which was made from @model, the place of @model. Returns @value. */
json_t *mca_places_inherit(McaPlaces *places, json_t *value, const json_t *model);

/* "FILE:LINE: OBJECT" for @value. Booleans and null have no place of their own, and get that of @parent. */
char *mca_places_describe(const McaPlaces *places, const json_t *value, const json_t *parent);

/* The same as an object with "file", "line" and "object", each null if it is not known. */
json_t *mca_places_locate(const McaPlaces *places, const json_t *value, const json_t *parent);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPlaces, mca_places_free)
