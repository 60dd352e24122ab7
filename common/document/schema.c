#include "common/document/schema.h"

#include "common/limits.h"
#include "common/spelling.h"
#include "common/text.h"

gboolean
mca_reading_refuse(const McaReading *reading, McaError code, const json_t *value, const json_t *parent,
                   const char *format, ...)
{
    if (mca_findings_are_full(reading->findings))
        return FALSE;

    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *place = mca_places_describe(reading->places, value, parent);
    return mca_findings_refuse(reading->findings, code, "%s: %s", place, message);
}

void
mca_reading_warn(const McaReading *reading, const json_t *value, const json_t *parent, const char *format,
                 ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *message = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *place = mca_places_describe(reading->places, value, parent);
    mca_findings_warn(reading->findings, "%s: %s", place, message);
}

static gboolean
is_in_version(const McaField *field, guint version)
{
    return version >= field->since && (field->until == 0 || version <= field->until);
}

const McaField *
mca_schema_find(const McaField *fields, guint version, const char *name)
{
    for (const McaField *field = fields; field->name != NULL; field++)
        if (g_ascii_strcasecmp(field->name, name) == 0 && is_in_version(field, version))
            return field;
    return NULL;
}

typedef struct {
    guint version;
    const McaReading *reading;
    GString *path;
} Filter;

static gboolean
check_type(const Filter *filter, const json_t *value, const json_t *parent, json_type wanted)
{
    json_type found = json_is_false(value) ? JSON_TRUE : json_typeof(value);
    if (found == wanted)
        return TRUE;

    const char *cure = "correct it, and check the indentation";
    if (wanted == JSON_STRING && found != JSON_OBJECT && found != JSON_ARRAY)
        cure = "put it in quotes";
    else if (found == JSON_STRING && (wanted == JSON_INTEGER || wanted == JSON_TRUE))
        cure = "write one, without quotes";
    else if (wanted == JSON_ARRAY)
        cure = "start each item with \"- \"";
    return mca_reading_refuse(filter->reading, MCA_ERROR_INVALID_CONFIG, value, parent,
                              "%s is %s, but must be %s; %s", filter->path->str,
                              mca_json_describe_type(found), mca_json_describe_type(wanted), cure);
}

static json_t *filter_object(const Filter *filter, const McaField *fields, json_t *object);

static json_t *
filter_list(const Filter *filter, const McaField *field, json_t *list)
{
    json_t *result = mca_places_inherit(filter->reading->places, json_array(), list);
    gboolean strings = field->type == MCA_FIELD_STRINGS;
    gsize length = filter->path->len;
    size_t i;
    json_t *item;

    if (json_array_size(list) > MCA_MAX_ENTRIES) {
        mca_reading_refuse(filter->reading, MCA_ERROR_INVALID_CONFIG, list, NULL,
                           "%s has more than %d items; put large sets of files in the OS image",
                           filter->path->str, MCA_MAX_ENTRIES);
        return result;
    }
    json_array_foreach (list, i, item) {
        g_string_append_printf(filter->path, "[%zu]", i);
        if (!json_is_null(item) && check_type(filter, item, list, strings ? JSON_STRING : JSON_OBJECT))
            json_array_append_new(result,
                                  strings ? json_incref(item) : filter_object(filter, field->members, item));
        g_string_truncate(filter->path, length);
    }
    return result;
}

/* NULL for a value that is left out. */
static json_t *
filter_member(const Filter *filter, const McaField *field, json_t *value, const json_t *parent)
{
    static const json_type types[] = {
        [MCA_FIELD_STRING] = JSON_STRING, [MCA_FIELD_INTEGER] = JSON_INTEGER,
        [MCA_FIELD_BOOLEAN] = JSON_TRUE,  [MCA_FIELD_OBJECT] = JSON_OBJECT,
        [MCA_FIELD_STRINGS] = JSON_ARRAY, [MCA_FIELD_OBJECTS] = JSON_ARRAY,
    };

    if (field->type == MCA_FIELD_ANY && !json_is_null(value))
        return json_incref(value);
    if (json_is_null(value) || !check_type(filter, value, parent, types[field->type]))
        return NULL;
    if (!json_is_object(value) && !json_is_array(value))
        return json_incref(value);

    g_autoptr(json_t) result = json_is_object(value) ? filter_object(filter, field->members, value)
                                                     : filter_list(filter, field, value);
    return json_object_size(result) + json_array_size(result) > 0 ? g_steal_pointer(&result) : NULL;
}

/* In {source: data:,TEXT}, the comma makes a key of TEXT, and that may be a secret. */
static gboolean
may_be_secret(const McaField *fields, guint version, const char *key, const json_t *value)
{
    static const char *const secret_fields[] = {"source", "contents", "passwordHash", "value"};

    for (gsize i = 0; i < G_N_ELEMENTS(secret_fields) && json_is_null(value); i++)
        if (mca_schema_find(fields, version, secret_fields[i]) != NULL)
            return TRUE;
    return !mca_text_looks_like_key(key);
}

static void
warn_of_key(const Filter *filter, const McaField *fields, const char *key, const json_t *value,
            const json_t *object)
{
    const GString *path = filter->path;
    McaSpelling spelling = {key};

    for (const McaField *field = fields; field->name != NULL; field++)
        if (is_in_version(field, filter->version))
            mca_spelling_offer(&spelling, field->name);

    if (may_be_secret(fields, filter->version, key, value))
        mca_reading_warn(filter->reading, value, object,
                         "an unknown key in %s is ignored; put quotes around a value with a comma or a colon",
                         path->len > 0 ? path->str : "the document");
    else if (spelling.meant != NULL)
        mca_reading_warn(filter->reading, value, object, "unknown key %s%s%s is ignored; did you mean %s?",
                         path->str, path->len > 0 ? "." : "", key, spelling.meant);
    else
        mca_reading_warn(filter->reading, value, object,
                         "unknown key %s%s%s is ignored; check its spelling, its indentation and the version",
                         path->str, path->len > 0 ? "." : "", key);
}

static json_t *
filter_object(const Filter *filter, const McaField *fields, json_t *object)
{
    if (fields == NULL)
        return json_incref(object);

    json_t *result = mca_places_inherit(filter->reading->places, json_object(), object);
    gsize length = filter->path->len;
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        const McaField *field = mca_schema_find(fields, filter->version, key);
        if (field == NULL) {
            warn_of_key(filter, fields, key, value, object);
            continue;
        }

        g_string_append(g_string_append(filter->path, length > 0 ? "." : ""), key);
        /* Only Ignition, which has versions, takes any case. */
        if (filter->version == 0 && !g_str_equal(key, field->name))
            mca_reading_warn(filter->reading, value, object,
                             "%s is in the wrong case, and may be ignored; did you mean %s?",
                             filter->path->str, field->name);
        json_t *member = filter_member(filter, field, value, object);
        if (member != NULL)
            json_object_set_new(result, field->name, member);
        g_string_truncate(filter->path, length);
    }
    return result;
}

json_t *
mca_schema_filter(const McaField *fields, guint version, json_t *object, const char *path,
                  const McaReading *reading)
{
    g_autoptr(GString) at = g_string_new(path);
    return filter_object(&(Filter){version, reading, at}, fields, object);
}

int
mca_schema_choose(const json_t *object, const char *key, const char *path, const char *const *choices,
                  const McaReading *reading)
{
    const char *word = mca_json_get_string(object, key);
    if (word == NULL)
        return -1;
    for (int i = 0; choices[i] != NULL; i++)
        if (g_str_equal(word, choices[i]))
            return i;

    g_autofree char *offered = g_strjoinv(", ", (GStrv)choices);
    mca_reading_refuse(reading, MCA_ERROR_INVALID_CONFIG, json_object_get(object, key), object,
                       "%s.%s may not be \"%s\"; write %s%s", path, key, word,
                       choices[1] != NULL ? "one of " : "", offered);
    return -1;
}
