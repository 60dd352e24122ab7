#include "common/text.h"

#include "common/error.h"

#include <string.h>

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

static char *
copy_with_line_feeds(const char *data, gsize size)
{
    char *text = g_malloc(size + 1);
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
    *out = '\0';
    return text;
}

char *
mca_text_decode(GBytes *bytes, GError **error)
{
    gsize size;
    const char *data = g_bytes_get_data(bytes, &size);
    if (size == 0)
        return g_strdup("");

    g_autofree char *converted = NULL;
    const char *encoding = detect_utf16((const guchar *)data, size);
    if (encoding != NULL) {
        data = converted = g_convert(data, (gssize)size, "UTF-8", encoding, NULL, &size, NULL);
        if (converted == NULL)
            return mca_null(mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "1: not text; save it as UTF-8"));
    }
    if (size >= 3 && memcmp(data, "\xef\xbb\xbf", 3) == 0) {
        data += 3;
        size -= 3;
    }

    const char *bad;
    if (!g_utf8_validate_len(data, size, &bad)) {
        guint line = 1;
        for (const char *c = data; c < bad; c++)
            line += *c == '\n';
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_MANIFEST,
                                 "%u: byte 0x%02x is not text in UTF-8; save the file as UTF-8", line,
                                 (guchar)*bad));
    }
    return copy_with_line_feeds(data, size);
}

char *
mca_text_printable(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *out = g_string_new(NULL);

    for (const char *c = valid; *c != '\0'; c = g_utf8_next_char(c)) {
        gunichar character = g_utf8_get_char(c);
        if (g_unichar_iscntrl(character))
            g_string_append_printf(out, "\\x%02x", character);
        else
            g_string_append_unichar(out, character);
    }
    return g_string_free(out, FALSE);
}

char *
mca_text_from_bytes(GBytes *bytes)
{
    gsize size = 0;
    const char *data = bytes != NULL ? g_bytes_get_data(bytes, &size) : NULL;
    return size > 0 ? g_strndup(data, size) : g_strdup("");
}
