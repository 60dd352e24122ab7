/* The rpm-ostree command. @root is a sysroot, or NULL for the running system. Failures have problem codes. */
#pragma once

#include "common/host/rpm-status.h"

/* Asked before each attempt. */
typedef gboolean (*McaRpmGuard)(gpointer data, GError **error);

/* Runs a verb that starts a transaction. While another is in progress, it waits and tries again, for some
 * minutes. @guard may be NULL. */
gboolean mca_rpm_ostree_transact(const char *root, const char *const *arguments, McaRpmGuard guard,
                                 gpointer data, GError **error);

/* These fail with MCA_ERROR_BUSY while a transaction is in progress: at once, or after those minutes. */
gboolean mca_rpm_ostree_check_idle(const char *root, GError **error);
gboolean mca_rpm_ostree_wait_until_idle(const char *root, GError **error);

McaRpmStatus *mca_rpm_ostree_status(const char *root, GError **error);

#define MCA_RPM_DRIVER_NAME "mcagent"

/* Makes the unit of this process the update driver, unless that of another is active and not @replace_active.
 */
gboolean mca_rpm_ostree_register(const char *root, gboolean replace_active, GError **error);
