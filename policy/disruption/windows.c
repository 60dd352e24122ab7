#include "policy/disruption/windows.h"

#include "common/error.h"

#include <string.h>

#define DAYS_PER_WEEK 7
#define EVERY_DAY ((1U << DAYS_PER_WEEK) - 1)
#define MINUTES_PER_DAY (24 * 60)
#define EPOCH_MINUTE_OF_WEEK (3 * MINUTES_PER_DAY) /* 1970 began on a Thursday */
/* Daylight saving may skip a week's only window, but not the next one too. */
#define HORIZON_MINUTES (2 * MCA_MINUTES_PER_WEEK + MINUTES_PER_DAY)

typedef struct {
    guint days;  /* a bit for each day on which it begins, from Monday */
    guint start; /* in minutes, like the next */
    guint length;
} Window;

static int
parse_day(const char *name, GError **error)
{
    static const char *const days[] = {"Monday", "Tuesday",  "Wednesday", "Thursday",
                                       "Friday", "Saturday", "Sunday"};

    for (int i = 0; i < DAYS_PER_WEEK; i++)
        if (g_ascii_strcasecmp(name, days[i]) == 0 ||
            (strlen(name) == 3 && g_ascii_strncasecmp(name, days[i], 3) == 0))
            return i;
    mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
             "\"%s\" is not a day; write Mon, Tue, Wed, Thu, Fri, Sat or Sun, with \";\" between windows",
             name);
    return -1;
}

static gboolean
parse_days(Window *window, const char *text, GError **error)
{
    g_auto(GStrv) ranges = g_strsplit(text, ",", -1);

    window->days = ranges[0] == NULL ? EVERY_DAY : 0;
    for (GStrv range = ranges; *range != NULL; range++) {
        g_auto(GStrv) ends = g_strsplit(*range, strstr(*range, "..") != NULL ? ".." : "-", 2);
        int first = parse_day(ends[0] != NULL ? g_strstrip(ends[0]) : "", error);
        int last = first >= 0 && ends[1] != NULL ? parse_day(g_strstrip(ends[1]), error) : first;
        if (last < 0)
            return FALSE;

        for (int day = first; day != last; day = (day + 1) % DAYS_PER_WEEK)
            window->days |= 1U << day;
        window->days |= 1U << last;
    }
    return TRUE;
}

static gboolean
parse_time(const char *text, guint *minute)
{
    g_auto(GStrv) parts = g_strsplit(text, ":", -1);
    guint64 hours, minutes;

    if (g_strv_length(parts) != 2 || strlen(parts[1]) != 2 ||
        !g_ascii_string_to_unsigned(parts[0], 10, 0, 24, &hours, NULL) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 0, hours < 24 ? 59 : 0, &minutes, NULL))
        return FALSE;
    *minute = hours * 60 + minutes;
    return TRUE;
}

static gboolean
parse_times(Window *window, const char *text, GError **error)
{
    g_auto(GStrv) ends = g_strsplit(text[0] != '\0' ? text : "00:00-24:00", "-", -1);
    guint end;

    if (g_strv_length(ends) != 2 || !parse_time(g_strstrip(ends[0]), &window->start) ||
        !parse_time(g_strstrip(ends[1]), &end) || window->start == MINUTES_PER_DAY)
        return mca_fail(
            error, MCA_ERROR_INVALID_SETTINGS,
            "\"%s\" is not a span of time; write one such as 22:00-01:30, with \";\" between windows", text);
    if (end == window->start)
        return mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                        "\"%s\" ends as it begins; for a whole day, write 00:00-24:00", text);
    window->length = (end > window->start ? end : end + MINUTES_PER_DAY) - window->start;
    return TRUE;
}

static gboolean
open_window(McaWindows *windows, const char *text, GError **error)
{
    gsize times_at = strcspn(text, G_CSET_DIGITS);
    g_autofree char *days = g_strndup(text, times_at);
    Window window = {0};

    if (!parse_days(&window, g_strstrip(days), error) || !parse_times(&window, text + times_at, error))
        return FALSE;

    for (guint day = 0; day < DAYS_PER_WEEK; day++) {
        for (guint i = 0; (window.days & 1U << day) != 0 && i < window.length; i++) {
            guint minute = (day * MINUTES_PER_DAY + window.start + i) % MCA_MINUTES_PER_WEEK;
            windows->closed[minute / 8] &= ~(1U << minute % 8);
        }
    }
    return TRUE;
}

gboolean
mca_windows_parse(McaWindows *windows, const char *text, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(text, ";", -1);
    gboolean any = FALSE;

    memset(windows, 0xff, sizeof *windows);
    McaWindows parsed = *windows;
    for (GStrv part = parts; *part != NULL; part++) {
        if (g_strstrip(*part)[0] == '\0')
            continue;
        if (!open_window(&parsed, *part, error))
            return FALSE;
        any = TRUE;
    }
    *windows = any ? parsed : (McaWindows){0};
    return TRUE;
}

static gboolean
is_open(const McaWindows *windows, GTimeZone *zone, gint64 time)
{
    int interval = g_time_zone_find_interval(zone, G_TIME_TYPE_UNIVERSAL, time);
    guint64 local = time + g_time_zone_get_offset(zone, interval) + EPOCH_MINUTE_OF_WEEK * 60;
    guint minute = local / 60 % MCA_MINUTES_PER_WEEK;

    return (windows->closed[minute / 8] & 1U << minute % 8) == 0;
}

McaWindowVerdict
mca_windows_judge(const McaWindows *windows, GTimeZone *zone, gint64 now)
{
    if (memcmp(windows, &(McaWindows){0}, sizeof *windows) == 0)
        return (McaWindowVerdict){.open = TRUE};
    if (zone == NULL)
        return (McaWindowVerdict){.open = FALSE};

    /* Walking real time, and never turning a wall time back into it, leaves no ambiguous case. */
    McaWindowVerdict verdict = {is_open(windows, zone, now)};
    for (gint64 minute = now / 60 + 1; verdict.until == 0 && minute <= now / 60 + HORIZON_MINUTES; minute++)
        if (is_open(windows, zone, minute * 60) != verdict.open)
            verdict.until = minute * 60;
    return verdict;
}
