/* One error domain, whose codes are the problem codes that users see. */
#pragma once

#include <glib.h>

#define MCA_ERROR (mca_error_quark())

/* The names are part of the interface: docs/problems.md lists each with its cure. */
typedef enum {
    MCA_ERROR_HOST,
    MCA_ERROR_BUSY,
    MCA_ERROR_STATE_UNREADABLE,
    MCA_ERROR_INVALID_SETTINGS,
    MCA_ERROR_SOURCE_UNAVAILABLE,
    MCA_ERROR_SOURCE_CONFLICT,
    MCA_ERROR_CLUSTER_UNAVAILABLE,
    MCA_ERROR_CONFIG_NOT_FOUND,
    MCA_ERROR_INVALID_MANIFEST,
    MCA_ERROR_INVALID_CONFIG,
    MCA_ERROR_UNSUPPORTED_FIELD,
    MCA_ERROR_RESERVED_PATH,
    MCA_ERROR_IRRECONCILABLE_CHANGE,
    MCA_ERROR_STREAM_UNAVAILABLE,
    MCA_ERROR_UNKNOWN_ACCOUNT,
    MCA_ERROR_PATH_CONFLICT,
    MCA_ERROR_PATH_NOT_WRITABLE,
    MCA_ERROR_NO_SPACE,
    MCA_ERROR_OS_BACKEND_UNAVAILABLE,
    MCA_ERROR_INVALID_IMAGE_REFERENCE,
    MCA_ERROR_IMAGE_PULL_FAILED,
    MCA_ERROR_IMAGE_CORRUPT,
    MCA_ERROR_IMAGE_NOT_TRUSTED,
    MCA_ERROR_IMAGE_NOT_BOOTABLE,
    MCA_ERROR_EXTENSION_UNAVAILABLE,
    MCA_ERROR_EXTENSION_MISMATCH,
    MCA_ERROR_KERNEL_TYPE_UNAVAILABLE,
    MCA_ERROR_KERNEL_TYPE_MISMATCH,
    MCA_ERROR_AGENT_MISSING,
    MCA_ERROR_OTHER_UPDATE_DRIVER,
    MCA_ERROR_OTHER_DAEMON,
    MCA_ERROR_HANDOVER_UNSAFE,
    MCA_ERROR_STAGING_FAILED,
    MCA_ERROR_DRAIN_FAILED,
    MCA_ERROR_COMMIT_FAILED,
    MCA_ERROR_SERVICE_ACTION_FAILED,
    MCA_ERROR_REBOOT_FAILED,
    MCA_ERROR_VERIFICATION_FAILED,
    MCA_ERROR_HEALTH_CHECK_FAILED,
    MCA_ERROR_ROLLBACK_UNAVAILABLE,
    MCA_ERROR_TARGET_HELD,
    MCA_ERROR_CONFIG_DRIFT,
} McaError;

GQuark mca_error_quark(void);

/* The problem code of @error. Errors of other domains are "HostError". */
const char *mca_error_name(const GError *error);

/* The reverse. A name from a newer release gives MCA_ERROR_HOST. */
McaError mca_error_from_name(const char *name);

/* Whether no host could ever take the config, which makes the state Unreconcilable and not Degraded. */
gboolean mca_error_is_irreconcilable(const GError *error);

/* These set or amend @error and return FALSE, for use in a return statement. */
gboolean mca_fail(GError **error, McaError code, const char *format, ...) G_GNUC_PRINTF(3, 4);
/* Appends ": " and the text of errno. The code is MCA_ERROR_NO_SPACE on a full disk, else MCA_ERROR_HOST. */
gboolean mca_fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Puts the text and ": " in front of the message. */
gboolean mca_prefix_error(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);
/* Gives @code to an error that has no better one than "HostError". */
gboolean mca_classify_error(GError **error, McaError code);

/* Turns the FALSE of those into NULL: return mca_null(mca_fail(...)). */
static inline gpointer
mca_null(gboolean failed)
{
    return NULL;
}
