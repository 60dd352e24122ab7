#include "daemon/cli/meter.h"

#include "common/text.h"

#include <stdio.h>
#include <unistd.h>

#define DRAW_INTERVAL_US (200 * G_TIME_SPAN_MILLISECOND)
#define NAME_COLUMNS 40 /* so that the line does not wrap */
#define CLEAR_LINE "\r\033[K"

char *
mca_meter_describe(guint64 done_bytes, guint64 total_bytes)
{
    g_autofree char *done = g_format_size_full(done_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *total = g_format_size_full(total_bytes, G_FORMAT_SIZE_IEC_UNITS);
    return g_strdup_printf("%s of %s (%.0f%%)", done, total,
                           total_bytes > 0 ? 100.0 * (double)done_bytes / (double)total_bytes : 100.0);
}

/* The cursor goes back to the start, so that whatever is printed next, an error too, is not appended. */
static void
draw(gpointer data, const char *image, guint64 done_bytes, guint64 total_bytes)
{
    McaMeter *meter = data;
    gint64 now = g_get_monotonic_time();
    gboolean complete = done_bytes >= total_bytes;

    if (total_bytes == 0 || (now < meter->next_draw_us && !complete))
        return;
    meter->next_draw_us = now + DRAW_INTERVAL_US;

    g_autofree char *name = mca_text_printable(image);
    g_autofree char *amount = mca_meter_describe(done_bytes, total_bytes);
    name[strcspn(name, "@")] = '\0';
    (void)fprintf(stderr, CLEAR_LINE "Pulling %.*s: %s%s", NAME_COLUMNS, name, amount,
                  complete ? "\n" : "\r");
}

void
mca_meter_attach(McaMeter *meter, McaOs *os)
{
    if (os != NULL && isatty(STDERR_FILENO))
        os->progress = (McaProgress){draw, meter};
}
