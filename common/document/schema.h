/* The shape of a document as a table, and the check of a document against it. */
#pragma once

#include "common/document/places.h"
#include "common/findings.h"

typedef enum {
    MCA_FIELD_STRING,
    MCA_FIELD_INTEGER,
    MCA_FIELD_BOOLEAN,
    MCA_FIELD_OBJECT,
    MCA_FIELD_STRINGS,
    MCA_FIELD_OBJECTS,
    MCA_FIELD_ANY, /* for the reader to check */
} McaFieldType;

/* How a later config's value joins an earlier one's. */
typedef enum {
    MCA_MERGE_DEEP, /* a scalar replaces, an object merges by member, and a list merges by key or by string */
    MCA_MERGE_APPEND, /* lists are joined, repeats and all */
    MCA_MERGE_WHOLE,  /* the members only make sense together, so one with @key replaces the earlier object */
    MCA_MERGE_ERASING, /* by key, but an item with nothing but its key removes the earlier one */
} McaMergeRule;

typedef struct McaField McaField;

/* A table of these ends with a NULL name. */
struct McaField {
    const char *name;
    McaFieldType type;
    const McaField *members; /* of an object, or of a list's objects; NULL takes any */
    const char *key;         /* the member that tells a list's objects apart */
    McaMergeRule merge;
    guint since; /* the first and last versions that have the field; 0 for no bound */
    guint until;
};

/* What every step of reading a manifest needs. */
typedef struct {
    McaPlaces *places;
    McaFindings *findings;
} McaReading;

/* Both put the place of @value, or else of @parent, before the message. The first returns FALSE. */
gboolean mca_reading_refuse(const McaReading *reading, McaError code, const json_t *value,
                            const json_t *parent, const char *format, ...) G_GNUC_PRINTF(5, 6);
void mca_reading_warn(const McaReading *reading, const json_t *value, const json_t *parent,
                      const char *format, ...) G_GNUC_PRINTF(4, 5);

/* Returns a copy of @object, found at @path, that has only the fields of @version, spelled as in the table
 * and of the right type, and nothing null or empty. Warns of each unknown key, and refuses each wrong type.
 */
json_t *mca_schema_filter(const McaField *fields, guint version, json_t *object, const char *path,
                          const McaReading *reading);

/* The field called @name, in any case, that @version has; or NULL. */
const McaField *mca_schema_find(const McaField *fields, guint version, const char *name);

/* The index in @choices of the string @key of @object, which is at @path. -1 if it is absent or empty, and,
 * with a refusal, if it is none of them. */
int mca_schema_choose(const json_t *object, const char *key, const char *path, const char *const *choices,
                      const McaReading *reading);
