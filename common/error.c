#include "common/error.h"

#include <errno.h>

/* clang-format off */
G_DEFINE_QUARK(mca-error-quark, mca_error)
/* clang-format on */

static const char *const names[] = {
    [MCA_ERROR_HOST] = "HostError",
    [MCA_ERROR_BUSY] = "Busy",
    [MCA_ERROR_STATE_UNREADABLE] = "StateUnreadable",
    [MCA_ERROR_INVALID_SETTINGS] = "InvalidSettings",
    [MCA_ERROR_SOURCE_UNAVAILABLE] = "SourceUnavailable",
    [MCA_ERROR_SOURCE_CONFLICT] = "SourceConflict",
    [MCA_ERROR_CLUSTER_UNAVAILABLE] = "ClusterUnavailable",
    [MCA_ERROR_CONFIG_NOT_FOUND] = "ConfigNotFound",
    [MCA_ERROR_INVALID_MANIFEST] = "InvalidManifest",
    [MCA_ERROR_INVALID_CONFIG] = "InvalidConfig",
    [MCA_ERROR_UNSUPPORTED_FIELD] = "UnsupportedField",
    [MCA_ERROR_RESERVED_PATH] = "ReservedPath",
    [MCA_ERROR_IRRECONCILABLE_CHANGE] = "IrreconcilableChange",
    [MCA_ERROR_STREAM_UNAVAILABLE] = "StreamUnavailable",
    [MCA_ERROR_UNKNOWN_ACCOUNT] = "UnknownAccount",
    [MCA_ERROR_PATH_CONFLICT] = "PathConflict",
    [MCA_ERROR_PATH_NOT_WRITABLE] = "PathNotWritable",
    [MCA_ERROR_NO_SPACE] = "NoSpace",
    [MCA_ERROR_OS_BACKEND_UNAVAILABLE] = "OsBackendUnavailable",
    [MCA_ERROR_INVALID_IMAGE_REFERENCE] = "InvalidImageReference",
    [MCA_ERROR_IMAGE_PULL_FAILED] = "ImagePullFailed",
    [MCA_ERROR_IMAGE_CORRUPT] = "ImageCorrupt",
    [MCA_ERROR_IMAGE_NOT_TRUSTED] = "ImageNotTrusted",
    [MCA_ERROR_IMAGE_NOT_BOOTABLE] = "ImageNotBootable",
    [MCA_ERROR_EXTENSION_UNAVAILABLE] = "ExtensionUnavailable",
    [MCA_ERROR_EXTENSION_MISMATCH] = "ExtensionMismatch",
    [MCA_ERROR_KERNEL_TYPE_UNAVAILABLE] = "KernelTypeUnavailable",
    [MCA_ERROR_KERNEL_TYPE_MISMATCH] = "KernelTypeMismatch",
    [MCA_ERROR_AGENT_MISSING] = "AgentMissing",
    [MCA_ERROR_OTHER_UPDATE_DRIVER] = "OtherUpdateDriver",
    [MCA_ERROR_OTHER_DAEMON] = "OtherDaemon",
    [MCA_ERROR_HANDOVER_UNSAFE] = "HandoverUnsafe",
    [MCA_ERROR_STAGING_FAILED] = "StagingFailed",
    [MCA_ERROR_DRAIN_FAILED] = "DrainFailed",
    [MCA_ERROR_COMMIT_FAILED] = "CommitFailed",
    [MCA_ERROR_SERVICE_ACTION_FAILED] = "ServiceActionFailed",
    [MCA_ERROR_REBOOT_FAILED] = "RebootFailed",
    [MCA_ERROR_VERIFICATION_FAILED] = "VerificationFailed",
    [MCA_ERROR_HEALTH_CHECK_FAILED] = "HealthCheckFailed",
    [MCA_ERROR_ROLLBACK_UNAVAILABLE] = "RollbackUnavailable",
    [MCA_ERROR_TARGET_HELD] = "TargetHeld",
    [MCA_ERROR_CONFIG_DRIFT] = "ConfigDrift",
};

const char *
mca_error_name(const GError *error)
{
    return names[error->domain == MCA_ERROR ? error->code : MCA_ERROR_HOST];
}

McaError
mca_error_from_name(const char *name)
{
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_strcmp0(name, names[i]) == 0)
            return (McaError)i;
    return MCA_ERROR_HOST;
}

gboolean
mca_error_is_irreconcilable(const GError *error)
{
    return g_error_matches(error, MCA_ERROR, MCA_ERROR_UNSUPPORTED_FIELD) ||
           g_error_matches(error, MCA_ERROR, MCA_ERROR_RESERVED_PATH) ||
           g_error_matches(error, MCA_ERROR, MCA_ERROR_IRRECONCILABLE_CHANGE);
}

gboolean
mca_fail(GError **error, McaError code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(MCA_ERROR, (int)code, format, args));
    va_end(args);
    return FALSE;
}

gboolean
mca_fail_errno(GError **error, const char *format, ...)
{
    int saved = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);

    McaError code = saved == ENOSPC || saved == EDQUOT ? MCA_ERROR_NO_SPACE : MCA_ERROR_HOST;
    return mca_fail(error, code, "%s: %s", what, g_strerror(saved));
}

gboolean
mca_prefix_error(GError **error, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *prefix = g_strdup_vprintf(format, args);
    va_end(args);

    g_prefix_error(error, "%s: ", prefix);
    return FALSE;
}

gboolean
mca_classify_error(GError **error, McaError code)
{
    if (error == NULL || *error == NULL)
        return FALSE;
    if ((*error)->domain != MCA_ERROR || (*error)->code == MCA_ERROR_HOST) {
        (*error)->domain = MCA_ERROR;
        (*error)->code = (int)code;
    }
    return FALSE;
}
