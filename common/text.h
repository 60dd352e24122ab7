/* Text on its way in from a file, and on its way out to a log or a terminal. */
#pragma once

#include <glib.h>

/* Returns @bytes as UTF-8 with LF line ends, and no byte-order mark before any line. Reads UTF-8 and UTF-16.
 * Fails on anything else, a NUL included; the message starts with "LINE: ", for the caller to put "FILE:"
 * before. */
char *mca_text_decode(GBytes *bytes, GError **error);

/* The same with no final NUL, and with no copy if nothing has to change. */
GBytes *mca_text_normalize(GBytes *bytes, GError **error);

/* Returns @text as one line of valid UTF-8, with control characters escaped. Those that break a line or turn
 * it round count as such. */
char *mca_text_printable(const char *text);

/* Whether that would leave @text as it is. */
gboolean mca_text_is_printable(const char *text);

/* Like mca_text_printable(), with "..." for the middle of what is longer than @max_bytes. */
char *mca_text_abridge(const char *text, gsize max_bytes);

/* Whether @key may be quoted in a message. A stray comma or colon turns a piece of a secret into a key. */
gboolean mca_text_looks_like_key(const char *key);

/* Puts the line at *@cursor into @line, without its line feed, and moves on. FALSE at the end of the text. */
gboolean mca_text_next_line(const char **cursor, GString *line);

/* A copy of @bytes, which may be NULL, that ends in NUL. */
char *mca_text_from_bytes(GBytes *bytes);

static inline gboolean
mca_text_is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}
