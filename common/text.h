/* Text on its way in from a file, and on its way out to a log or a terminal. */
#pragma once

#include <glib.h>

/* Returns @bytes as UTF-8 with no byte-order mark and with LF line ends. Reads UTF-8 and UTF-16.
 * Fails on anything else, a NUL included; the message starts with "LINE: ", for the caller to put "FILE:"
 * before. */
char *mca_text_decode(GBytes *bytes, GError **error);

/* Returns @text as one line of valid UTF-8, with control characters escaped. */
char *mca_text_printable(const char *text);

/* A copy of @bytes, which may be NULL, that ends in NUL. */
char *mca_text_from_bytes(GBytes *bytes);

static inline gboolean
mca_text_is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}
