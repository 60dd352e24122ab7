#include "common/text.h"

#include "common/error.h"

#include <string.h>

#define MAX_QUOTED_KEY_BYTES 40
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static const char *
detect_utf16(const guchar *data, gsize size)
{
    if (size < 2)
        return NULL;
    if ((data[0] == 0xff && data[1] == 0xfe) || (data[0] != 0 && data[1] == 0))
        return "UTF-16LE";
    if ((data[0] == 0xfe && data[1] == 0xff) || (data[0] == 0 && data[1] != 0))
        return "UTF-16BE";
    return NULL;
}

static GBytes *
copy_with_line_feeds(const char *data, gsize size)
{
    char *text = g_malloc(size);
    char *out = text;

    for (const char *end = data + size; data < end;) {
        const char *cr = memchr(data, '\r', end - data);
        out = mempcpy(out, data, (cr != NULL ? cr : end) - data);
        if (cr == NULL)
            break;
        data = cr + 1;
        if (data == end || *data != '\n')
            *out++ = '\n';
    }
    return g_bytes_new_take(text, out - text);
}

/* Files that are joined with cat each bring their own mark. */
static GBytes *
drop_later_marks(GBytes *text)
{
    static const char marked[] = "\n" BYTE_ORDER_MARK;
    gsize size;
    const char *data = g_bytes_get_data(text, &size);
    const char *found = size > 0 ? memmem(data, size, marked, strlen(marked)) : NULL;
    if (found == NULL)
        return g_bytes_ref(text);

    const char *end = data + size;
    GString *copy = g_string_sized_new(size);
    for (; found != NULL; found = memmem(data, end - data, marked, strlen(marked))) {
        g_string_append_len(copy, data, found + 1 - data);
        data = found + strlen(marked);
    }
    return g_string_free_to_bytes(g_string_append_len(copy, data, end - data));
}

static GBytes *
convert_to_utf8(GBytes *bytes)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    const char *encoding = detect_utf16((const guchar *)data, size);
    if (encoding == NULL)
        return g_bytes_ref(bytes);

    char *converted = g_convert(data, (gssize)size, "UTF-8", encoding, NULL, &size, NULL);
    return converted != NULL ? g_bytes_new_take(converted, size) : NULL;
}

GBytes *
mca_text_normalize(GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) utf8 = convert_to_utf8(bytes);
    if (utf8 == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "1: not text; save it as UTF-8"));

    gsize size;
    const char *data = g_bytes_get_data(utf8, &size);
    if (size == 0)
        return g_steal_pointer(&utf8);

    const char *bad;
    if (!g_utf8_validate_len(data, size, &bad)) {
        guint line = 1;
        for (const char *c = data; c < bad; c++)
            line += *c == '\n';
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_MANIFEST,
                                 "%u: byte 0x%02x is not text in UTF-8; save the file as UTF-8", line,
                                 (guchar)*bad));
    }

    gsize mark = size >= 3 && memcmp(data, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    g_autoptr(GBytes) text = memchr(data, '\r', size) != NULL
                                 ? copy_with_line_feeds(data + mark, size - mark)
                                 : g_bytes_new_from_bytes(utf8, mark, size - mark);
    return drop_later_marks(text);
}

char *
mca_text_decode(GBytes *bytes, GError **error)
{
    g_autoptr(GBytes) text = mca_text_normalize(bytes, error);
    return text != NULL ? mca_text_from_bytes(text) : NULL;
}

/* U+2028 to U+202E are the line separators and the overrides of direction, and U+2066 on its isolates. */
static gboolean
is_control(gunichar character)
{
    return character < 0x20 || (character >= 0x7f && character <= 0x9f) ||
           (character >= 0x2028 && character <= 0x202e) || (character >= 0x2066 && character <= 0x2069);
}

gboolean
mca_text_is_printable(const char *text)
{
    if (!g_utf8_validate(text, -1, NULL))
        return FALSE;
    for (const char *c = text; *c != '\0'; c = g_utf8_next_char(c))
        if (is_control(g_utf8_get_char(c)))
            return FALSE;
    return TRUE;
}

char *
mca_text_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);

    for (const char *c = valid; *c != '\0'; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);
        if (is_control(character))
            g_string_append_printf(out, character > 0xff ? "\\u%04x" : "\\x%02x", character);
        else
            g_string_append_unichar(out, character);
    }
    return g_string_free(out, FALSE);
}

/* Cuts between characters, and leaves what it has cut once as it is. */
static char *
drop_middle(const char *text, gsize max_bytes)
{
    gsize length = strlen(text);
    if (length <= max_bytes)
        return g_strdup(text);

    gsize head = (max_bytes - strlen("...")) / 2;
    const char *tail = text + length - head;
    while (head > 0 && (text[head] & 0xc0) == 0x80)
        head--;
    while ((*tail & 0xc0) == 0x80)
        tail++;
    return g_strdup_printf("%.*s...%s", (int)head, text, tail);
}

char *
mca_text_abridge(const char *text, gsize max_bytes)
{
    g_autofree char *short_text = drop_middle(text, max_bytes);
    g_autofree char *printable = mca_text_printable(short_text);
    return drop_middle(printable, max_bytes);
}

gboolean
mca_text_looks_like_key(const char *key)
{
    gsize length = strspn(key, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.");
    return key[length] == '\0' && length <= MAX_QUOTED_KEY_BYTES;
}

gboolean
mca_text_next_line(const char **cursor, GString *line)
{
    const char *end = strchrnul(*cursor, '\n');
    if (**cursor == '\0')
        return FALSE;

    g_string_append_len(g_string_truncate(line, 0), *cursor, end - *cursor);
    *cursor = end + (*end == '\n');
    return TRUE;
}

char *
mca_text_from_bytes(GBytes *bytes)
{
    gsize size = 0;
    const char *data = bytes != NULL ? g_bytes_get_data(bytes, &size) : NULL;
    return size > 0 ? g_strndup(data, size) : g_strdup("");
}
