#include "common/json.h"

#include "common/error.h"
#include "common/text.h"

#include <string.h>

json_t *
mca_json_get(const json_t *object, const char *path)
{
    for (;;) {
        gsize length = strcspn(path, ".");
        json_t *member = json_object_getn(object, path, length);
        if (member == NULL || json_is_null(member))
            return NULL;
        if (path[length] == '\0')
            return member;
        object = member;
        path += length + 1;
    }
}

const char *
mca_json_get_string(const json_t *object, const char *path)
{
    const char *text = json_string_value(mca_json_get(object, path));
    return mca_text_is_empty(text) ? NULL : text;
}

GStrv
mca_json_to_strv(const json_t *array)
{
    g_autoptr(GStrvBuilder) strings = g_strv_builder_new();
    size_t i;
    json_t *item;

    json_array_foreach (array, i, item)
        if (json_is_string(item))
            g_strv_builder_add(strings, json_string_value(item));
    return g_strv_builder_end(strings);
}

json_t *
mca_json_from_strv(const char *const *strings)
{
    json_t *array = json_array();
    for (; *strings != NULL; strings++)
        json_array_append_new(array, json_string(*strings));
    return array;
}

static int
append_text(const char *buffer, size_t size, void *text)
{
    g_string_append_len(text, buffer, (gssize)size);
    return 0;
}

GBytes *
mca_json_dump(const json_t *value, size_t flags)
{
    GString *text = g_string_new(NULL);
    json_dump_callback(value, append_text, text, flags | JSON_ENCODE_ANY);
    return g_string_free_to_bytes(g_string_append_c(text, '\n'));
}

json_t *
mca_json_load(GBytes *bytes, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    json_error_t cause;

    json_t *value = json_loadb(size > 0 ? data : "", size, 0, &cause);
    if (value == NULL)
        mca_fail(error, MCA_ERROR_HOST, "not valid JSON at line %d, column %d", cause.line, cause.column);
    return value;
}

const char *
mca_json_describe_type(json_type type)
{
    static const char *const descriptions[] = {
        [JSON_OBJECT] = "a mapping",      [JSON_ARRAY] = "a list",
        [JSON_STRING] = "a string",       [JSON_INTEGER] = "a whole number",
        [JSON_REAL] = "a decimal number", [JSON_TRUE] = "true or false",
        [JSON_FALSE] = "true or false",   [JSON_NULL] = "null",
    };
    return descriptions[type];
}
