/* Times as the Kubernetes API writes them. */
#pragma once

#include <glib.h>

static inline char *
mca_timestamp_now(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    return g_date_time_format(now, "%Y-%m-%dT%H:%M:%SZ");
}
