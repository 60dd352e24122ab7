#include "common/error.h"
#include "daemon/host/time-zone.h"
#include "policy/disruption/windows.h"

#include <string.h>

typedef struct {
    const char *windows;
    const char *zone;
    const char *now;
    gboolean open;
    const char *until; /* or NULL */
} Case;

static gint64
parse_time(const char *text)
{
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text, utc);
    return g_date_time_to_unix(time);
}

static void
check(const Case *cases, gsize count)
{
    for (const Case *c = cases; c < cases + count; c++) {
        g_autoptr(GTimeZone) zone = mca_time_zone_load(c->zone, NULL);
        McaWindows windows;

        g_test_message("%s at %s", c->windows, c->now);
        g_assert_nonnull(zone);
        g_assert_true(mca_windows_parse(&windows, c->windows, NULL));
        McaWindowVerdict verdict = mca_windows_judge(&windows, zone, parse_time(c->now));
        g_assert_cmpint(verdict.open, ==, c->open);
        g_assert_cmpint(verdict.until, ==, c->until != NULL ? parse_time(c->until) : 0);
    }
}

/* 2027-01-04 is a Monday. */
static void
test_open_and_close_through_the_week(void)
{
    static const Case cases[] = {
        {"", "UTC", "2027-01-04T12:00:00", TRUE},
        {" ; ", "UTC", "2027-01-04T12:00:00", TRUE},
        {"Mon-Sun", "UTC", "2027-01-04T12:00:00", TRUE},
        {"06:00-18:00; 18:00-06:00", "UTC", "2027-01-04T12:00:00", TRUE},
        {"02:00-05:00", "UTC", "2027-01-04T01:59:59", FALSE, "2027-01-04T02:00:00"},
        {"02:00-05:00", "UTC", "2027-01-04T02:00:00", TRUE, "2027-01-04T05:00:00"},
        {"02:00-05:00", "UTC", "2027-01-04T04:59:59", TRUE, "2027-01-04T05:00:00"},
        {"2:00 - 5:00", "UTC", "2027-01-04T05:00:00", FALSE, "2027-01-05T02:00:00"},
        {"Mon 02:00-02:01", "UTC", "2027-01-04T02:01:00", FALSE, "2027-01-11T02:00:00"},
        {"Wed 23:00-01:00", "UTC", "2027-01-06T00:30:00", FALSE, "2027-01-06T23:00:00"},
        {"Wed 23:00-01:00", "UTC", "2027-01-07T00:30:00", TRUE, "2027-01-07T01:00:00"},
        {"Sun 23:00-01:00", "UTC", "2027-01-03T23:30:00", TRUE, "2027-01-04T01:00:00"},
        {"Tue 22:00-00:00", "UTC", "2027-01-05T23:59:00", TRUE, "2027-01-06T00:00:00"},
        {"saturday, SUN", "UTC", "2027-01-02T00:00:00", TRUE, "2027-01-04T00:00:00"},
        {"Mon..Fri 12:00-13:00", "UTC", "2027-01-08T13:00:00", FALSE, "2027-01-11T12:00:00"},
        {"Fri-Mon 20:00-24:00", "UTC", "2027-01-03T12:00:00", FALSE, "2027-01-03T20:00:00"},
        {"Fri-Mon 20:00-24:00", "UTC", "2027-01-05T00:00:00", FALSE, "2027-01-08T20:00:00"},
        {"Sat 02:00-03:00; Tue 04:00-05:00;", "UTC", "2027-01-04T12:00:00", FALSE, "2027-01-05T04:00:00"},
        {"Mon 01:00-03:00; 02:00-04:00", "UTC", "2027-01-04T01:00:00", TRUE, "2027-01-04T04:00:00"},
        {"Thu 02:00-03:00", "UTC", "1970-01-01T00:00:00", FALSE, "1970-01-01T02:00:00"},
        {"Mon 00:00-01:00", "Asia/Kathmandu", "2027-01-03T18:00:00", FALSE, "2027-01-03T18:15:00"},
        {"Sun 22:00-23:00", "America/New_York", "2027-01-04T03:10:00", TRUE, "2027-01-04T04:00:00"},
    };
    check(cases, G_N_ELEMENTS(cases));
}

/* These changes are past, so that no new law moves them. */
static void
test_follow_the_wall_clock_through_daylight_saving(void)
{
    static const Case cases[] = {
        {"01:00-04:00", "Europe/Berlin", "2024-03-31T01:00:00+01", TRUE, "2024-03-31T04:00:00+02"},
        {"02:30-04:00", "Europe/Berlin", "2024-03-31T01:00:00+01", FALSE, "2024-03-31T03:00:00+02"},
        {"01:00-02:30", "Europe/Berlin", "2024-03-31T01:00:00+01", TRUE, "2024-03-31T03:00:00+02"},
        {"Sun 02:00-03:00", "Europe/Berlin", "2024-03-24T03:00:00+01", FALSE, "2024-04-07T02:00:00+02"},
        {"01:00-04:00", "Europe/Berlin", "2024-10-27T01:00:00+02", TRUE, "2024-10-27T04:00:00+01"},
        {"02:00-03:00", "Europe/Berlin", "2024-10-27T02:00:00+02", TRUE, "2024-10-27T03:00:00+01"},
        {"02:30-04:00", "Europe/Berlin", "2024-10-27T02:30:00+02", TRUE, "2024-10-27T02:00:00+01"},
        {"02:30-04:00", "Europe/Berlin", "2024-10-27T02:00:00+01", FALSE, "2024-10-27T02:30:00+01"},
        {"Sun", "America/Santiago", "2024-09-07T12:00:00-04", FALSE, "2024-09-08T01:00:00-03"},
        {"02:00-03:00", "Australia/Lord_Howe", "2024-10-06T01:00:00+10:30", FALSE, "2024-10-06T02:30:00+11"},
    };
    check(cases, G_N_ELEMENTS(cases));
}

static void
test_that_cannot_be_read_never_open(void)
{
    static const char *const cases[][2] = {
        {"Sonntag 02:00-03:00", "\"Sonntag\" is not a day"},
        {"Sat Sun", "\"Sat Sun\" is not a day"},
        {"Sat, 02:00-03:00", "\"\" is not a day"},
        {"Mon- 02:00-03:00", "\"\" is not a day"},
        {"Mon-Tue-Wed", "\"Tue-Wed\" is not a day"},
        {"Sat 02:00", "not a span of time"},
        {"Sat 2-5", "not a span of time"},
        {"02:00-03:00, 04:00-05:00", "\";\" between windows"},
        {"02:00-03:00 Sat", "not a span of time"},
        {"02:60-03:00", "not a span of time"},
        {"02:0-03:00", "not a span of time"},
        {"23:00-24:01", "not a span of time"},
        {"24:00-01:00", "not a span of time"},
        {"02:00-", "not a span of time"},
        {"Mon-Sun; 02:00-02:00", "ends as it begins"},
    };
    g_autoptr(GTimeZone) utc = g_time_zone_new_utc();

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        McaWindows windows = {0};

        g_test_message("%s", cases[i][0]);
        g_assert_false(mca_windows_parse(&windows, cases[i][0], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_SETTINGS);
        g_assert_nonnull(strstr(error->message, cases[i][1]));
        McaWindowVerdict verdict = mca_windows_judge(&windows, utc, 0);
        g_assert_true(!verdict.open && verdict.until == 0);
    }
}

static void
test_in_an_unknown_zone_never_open(void)
{
    static const char *const names[] = {"Europe/Atlantis", "Europe",      "",
                                        "UTC+2",           "CEST2",       "+02:00",
                                        "zone.tab",        "leapseconds", "../zoneinfo/UTC"};
    McaWindows windows = {0};

    for (gsize i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(GError) error = NULL;
        g_assert_null(mca_time_zone_load(names[i], &error));
        g_assert_error(error, MCA_ERROR, MCA_ERROR_INVALID_SETTINGS);
    }
    g_assert_true(mca_windows_judge(&windows, NULL, 0).open);
    g_assert_true(mca_windows_parse(&windows, "00:00-23:59", NULL));
    g_assert_false(mca_windows_judge(&windows, NULL, 0).open);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/windows/open-and-close-through-the-week", test_open_and_close_through_the_week);
    g_test_add_func("/windows/follow-the-wall-clock-through-daylight-saving",
                    test_follow_the_wall_clock_through_daylight_saving);
    g_test_add_func("/windows/that-cannot-be-read-never-open", test_that_cannot_be_read_never_open);
    g_test_add_func("/windows/in-an-unknown-zone-never-open", test_in_an_unknown_zone_never_open);
    return g_test_run();
}
