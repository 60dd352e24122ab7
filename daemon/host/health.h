/* The health checks that the host itself answers. Each adds McaCheck to @checks. */
#pragma once

#include "daemon/host/host.h"
#include "policy/startup/health.h"

/* One for each of the running system's @units. A unit that is not running, but has not failed, is good. */
void mca_health_check_units(const char *const *units, GPtrArray *checks);

/* If the running system's boot has dropped into emergency mode, says so, with the units that failed; else
 * NULL. */
char *mca_health_find_emergency(void);

/* Whether the running system has a default route. */
void mca_health_check_network(GPtrArray *checks);

/* Runs each executable in health.d and in greenboot's required.d, for at most @limit_s. */
void mca_health_check_programs(McaHost *host, guint limit_s, GPtrArray *checks);
