/* Reboot windows: the minutes of the week in which an update may reboot the host. A window is open exactly
 * while the wall clock reads one of them, so a time that daylight saving skips never comes, and one that it
 * repeats comes twice. */
#pragma once

#include <glib.h>

#define MCA_MINUTES_PER_WEEK (7 * 24 * 60)

/* Zeroed, it is always open. */
typedef struct {
    guint8 closed[MCA_MINUTES_PER_WEEK / 8]; /* a bit for each minute, from Monday 00:00 */
} McaWindows;

typedef struct {
    gboolean open;
    gint64 until; /* the Unix time at which that changes, or 0 for never */
} McaWindowVerdict;

/* Reads a list such as "Sat,Sun 02:00-05:00; Mon-Fri 23:30-00:30". An empty one is always open. After a
 * failure @windows are never open, since whoever wrote them did not mean "at any time". */
gboolean mca_windows_parse(McaWindows *windows, const char *text, GError **error);

/* @zone is NULL if it is unknown, and then windows that ever close never open. */
McaWindowVerdict mca_windows_judge(const McaWindows *windows, GTimeZone *zone, gint64 now);
