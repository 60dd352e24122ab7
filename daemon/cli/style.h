/* Lines for people. They have colour only on a terminal, and not with NO_COLOR or TERM=dumb. */
#pragma once

#include <glib.h>
#include <stdio.h>

typedef enum {
    MCA_STYLE_PLAIN,
    MCA_STYLE_BOLD,
    MCA_STYLE_GOOD,
    MCA_STYLE_NOTABLE,
    MCA_STYLE_BAD,
} McaStyle;

/* Writes @text as it is. */
void mca_style_write(FILE *stream, McaStyle style, const char *text);

/* Writes @lead in @style, then the rest plainly, and ends the line. Control characters in the rest are
 * escaped. */
void mca_style_line(FILE *stream, McaStyle style, const char *lead, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* Unix time as the reader's local time. */
char *mca_style_format_time(gint64 seconds);
