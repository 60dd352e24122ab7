/* The running system's service manager, over its bus. Every call blocks, within a time limit. */
#pragma once

#include "common/update/change.h"

/* Carries out the reloads and restarts among @actions (McaAction), in order, and waits for each.
 * A service that is not there, or not running, is left alone. A restart of the caller's own service comes
 * last, and is only asked for. */
gboolean mca_systemd_run_actions(const GPtrArray *actions, GError **error);

/* Whether @actions have such a restart. */
gboolean mca_systemd_restarts_caller(const GPtrArray *actions);

/* Starts @unit and waits for it. */
gboolean mca_systemd_start(const char *unit, GError **error);

/* Has systemd read its units' files again. */
gboolean mca_systemd_reload(GError **error);

/* Restarts @unit if it is running, and waits for it. */
gboolean mca_systemd_try_restart(const char *unit, GError **error);

/* A unit that is still starting counts as running. */
gboolean mca_systemd_is_running(const char *unit, gboolean *running, GError **error);

/* Asks for a clean reboot, and returns before it happens. */
gboolean mca_systemd_reboot(GError **error);

/* The same from early in the boot, when there is no bus yet. */
gboolean mca_systemd_reboot_early(GError **error);
