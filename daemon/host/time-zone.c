#include "daemon/host/time-zone.h"

#include "common/error.h"

#include <string.h>

#define DATABASE "/usr/share/zoneinfo"
#define HEADER_BYTES 44 /* from tzfile(5) */

/* The database also has tables, which GLib takes for a fault of the program. */
static gboolean
is_zone(const char *path)
{
    g_autofree char *contents = NULL;
    gsize size;

    return g_file_get_contents(path, &contents, &size, NULL) && size >= HEADER_BYTES &&
           g_str_has_prefix(contents, "TZif");
}

GTimeZone *
mca_time_zone_load(const char *name, GError **error)
{
    if (g_str_equal(name, "UTC"))
        return g_time_zone_new_utc();
    if (g_str_equal(name, "local"))
        return g_time_zone_new_local();

    /* By path, or GLib would take a slip such as "CEST2" or "UTC+2" for a POSIX rule, west of Greenwich. */
    g_autofree char *path = g_build_filename(DATABASE, name, NULL);
    GTimeZone *zone = strstr(name, "..") == NULL && is_zone(path) ? g_time_zone_new_identifier(path) : NULL;
    if (zone == NULL)
        mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                 "\"%s\" is not in " DATABASE
                 "; write UTC, local, or a name from `timedatectl list-timezones`",
                 name);
    return zone;
}
