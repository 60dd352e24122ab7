/* Time zones, from the running system's database. */
#pragma once

#include <glib.h>

/* @name is "UTC", "local" for the host's own zone, or one such as "Europe/Berlin". */
GTimeZone *mca_time_zone_load(const char *name, GError **error);
