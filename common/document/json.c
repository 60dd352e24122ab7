#include "common/document/json.h"

#include "common/buffer.h"
#include "common/collections.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"

#include <string.h>

#define SCAN_BLOCK_BYTES 64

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

static guchar
count_escaped(const char *text, gsize length)
{
    guchar count = 0;
    for (gsize i = 0; i < length; i++)
        count += ((guchar)text[i] < ' ') | (text[i] == '"') | (text[i] == '\\');
    return count;
}

/* In blocks of a fixed size, for which the compiler uses vector instructions. */
gboolean
mca_json_is_plain(const char *text, gsize length)
{
    for (; length >= SCAN_BLOCK_BYTES; text += SCAN_BLOCK_BYTES, length -= SCAN_BLOCK_BYTES)
        if (count_escaped(text, SCAN_BLOCK_BYTES) > 0)
            return FALSE;
    return count_escaped(text, length) == 0;
}

static int
append_text(const char *piece, size_t size, void *buffer)
{
    mca_buffer_append(buffer, piece, size);
    return 0;
}

static void
append_string(McaBuffer *text, const char *string, gsize length)
{
    if (mca_json_is_plain(string, length)) {
        mca_buffer_append(text, "\"", 1);
        mca_buffer_append(text, string, length);
        mca_buffer_append(text, "\"", 1);
    } else {
        g_autoptr(json_t) value = json_stringn_nocheck(string, length);
        json_dump_callback(value, append_text, text, JSON_ENCODE_ANY);
    }
}

static void append_compact(McaBuffer *text, json_t *value, size_t flags);

static void
append_members(McaBuffer *text, json_t *object, size_t flags)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_sized_new(json_object_size(object));
    const char *separator = "{";

    for (void *member = json_object_iter(object); member != NULL;
         member = json_object_iter_next(object, member))
        g_ptr_array_add(keys, (gpointer)json_object_iter_key(member));
    if ((flags & JSON_SORT_KEYS) != 0)
        mca_strings_sort(keys);

    MCA_FOREACH (const char, key, keys) {
        mca_buffer_append(text, separator, 1);
        append_string(text, key, strlen(key));
        mca_buffer_append(text, ":", 1);
        append_compact(text, json_object_iter_value(json_object_key_to_iter(key)), flags);
        separator = ",";
    }
    mca_buffer_append(text, "}", 1);
}

/* The same bytes as jansson's, which decodes each character of a string to see whether it needs an escape. A
 * config is nearly all strings that need none. */
static void
append_compact(McaBuffer *text, json_t *value, size_t flags)
{
    size_t i;
    json_t *child;

    if (json_is_string(value)) {
        append_string(text, json_string_value(value), json_string_length(value));
    } else if (json_array_size(value) > 0) {
        json_array_foreach (value, i, child) {
            mca_buffer_append(text, i == 0 ? "[" : ",", 1);
            append_compact(text, child, flags);
        }
        mca_buffer_append(text, "]", 1);
    } else if (json_object_size(value) > 0) {
        append_members(text, value, flags);
    } else {
        json_dump_callback(value, append_text, text, JSON_ENCODE_ANY);
    }
}

GBytes *
mca_json_dump(const json_t *value, size_t flags)
{
    McaBuffer text = {0};
    if ((flags & ~(size_t)JSON_SORT_KEYS) == JSON_COMPACT) {
        /* A buffer that grew would leave a trail of holes as large as itself. */
        text.room = mca_json_measure((json_t *)value).bytes + strlen("\n");
        text.data = g_malloc(text.room);
        append_compact(&text, (json_t *)value, flags);
    } else {
        json_dump_callback(value, append_text, &text, flags | JSON_ENCODE_ANY);
    }
    mca_buffer_append(&text, "\n", 1);
    return mca_buffer_steal(&text);
}

const char *
mca_json_find_string_end(const char *quote, const char *end)
{
    for (const char *at = quote; (at = memchr(at + 1, '"', end - at - 1)) != NULL;) {
        const char *before = at - 1;
        while (*before == '\\')
            before--;
        if ((at - before) % 2 == 1)
            return at;
    }
    return NULL;
}

/* Each value but the root follows a comma, or is the first in its brackets. */
gsize
mca_json_count_values(const char *text, gsize size)
{
    gsize count = 0;
    gboolean opened = FALSE;

    for (const char *at = text, *end = text + size; at < end; at++) {
        if (g_ascii_isspace(*at))
            continue;
        count += (*at == ',') + (opened && *at != ']' && *at != '}');
        opened = *at == '[' || *at == '{';
        if (*at == '"' && (at = mca_json_find_string_end(at, end)) == NULL)
            break;
    }
    return count;
}

static gsize
measure_string(const char *text)
{
    gsize length = strlen(text);
    gsize bytes = strlen("\"\"");
    if (mca_json_is_plain(text, length))
        return bytes + length;

    for (const guchar *c = (const guchar *)text; *c != '\0'; c++)
        if (*c >= ' ')
            bytes += *c == '"' || *c == '\\' ? 2 : 1;
        else
            bytes += strchr("\b\f\n\r\t", *c) != NULL ? 2 : strlen("\\u0000");
    return bytes;
}

static void
measure(json_t *value, guint depth, McaJsonSize *size)
{
    const char *key;
    size_t i;
    json_t *child;

    size->values++;
    size->depth = MAX(size->depth, depth);
    if (json_is_string(value))
        size->bytes += measure_string(json_string_value(value));
    else if (json_is_array(value) || json_is_object(value))
        size->bytes += 1 + MAX(json_array_size(value) + json_object_size(value), 1); /* brackets and commas */
    else
        size->bytes += json_dumpb(value, NULL, 0, JSON_ENCODE_ANY);

    json_array_foreach (value, i, child)
        measure(child, depth + 1, size);
    json_object_foreach (value, key, child) {
        size->bytes += measure_string(key) + strlen(":");
        measure(child, depth + 1, size);
    }
}

McaJsonSize
mca_json_measure(json_t *value)
{
    McaJsonSize size = {0};
    measure(value, 0, &size);
    return size;
}

json_t *
mca_json_load(GBytes *bytes, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    json_error_t cause;

    if (size > 0 && mca_json_count_values(data, size) >= MCA_MAX_JSON_VALUES)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "JSON with more than %d values", MCA_MAX_JSON_VALUES));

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
