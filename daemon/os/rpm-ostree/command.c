#include "daemon/os/rpm-ostree/command.h"

#include "common/backoff.h"
#include "common/document/json.h"
#include "daemon/host/program.h"
#include "policy/rpm/failures.h"

#define MINUTE_MS (60 * 1000)
#define QUESTION_LIMIT_MS (6 * MINUTE_MS) /* systemd gives rpm-ostreed five to start */
#define TRANSACTION_LIMIT_MS (60 * MINUTE_MS)
#define MAX_BUSY_ATTEMPTS 15 /* about eight minutes */

static GStrv
make_argv(const char *root, const char *const *arguments)
{
    g_autoptr(GStrvBuilder) argv = g_strv_builder_new();
    g_strv_builder_add(argv, "rpm-ostree");
    for (; *arguments != NULL; arguments++)
        g_strv_builder_add(argv, *arguments);
    if (root != NULL) {
        g_autofree char *sysroot = g_strconcat("--sysroot=", root, NULL);
        g_strv_builder_add(argv, sysroot);
        g_strv_builder_add(argv, "--peer");
    }
    return g_strv_builder_end(argv);
}

static GBytes *
run(const char *root, const char *const *arguments, guint limit_ms, GError **error)
{
    static const char client[] = "RPMOSTREE_CLIENT_ID=" MCA_RPM_DRIVER_NAME;
    /* rpm-ostree accepts --sysroot and --peer, but goes to the running system's daemon all the same. So under
     * --root it is left no way there. */
    const char *const environment[] = {"LC_ALL=C.UTF-8", client,
                                       root != NULL ? "DBUS_SYSTEM_BUS_ADDRESS=disabled:" : NULL,
                                       "SYSTEMD_OFFLINE=1", NULL};
    g_auto(GStrv) argv = make_argv(root, arguments);
    g_autoptr(GError) cause = NULL;
    GBytes *output = mca_program_run((const char *const *)argv, environment, limit_ms, &cause);
    if (output != NULL)
        return output;

    const char *cure;
    McaError code = mca_rpm_classify_failure(cause->message, &cure);
    if (g_error_matches(cause, MCA_ERROR, MCA_ERROR_OS_BACKEND_UNAVAILABLE))
        g_propagate_error(error, g_steal_pointer(&cause));
    else
        mca_fail(error, code, "rpm-ostree %s: %s; %s", arguments[0], cause->message, cure);
    return NULL;
}

/* Sleeps if @cause is worth another attempt, and else hands it on. */
static gboolean
wait_if_busy(guint attempt, const GError *cause, GError **error)
{
    if (!g_error_matches(cause, MCA_ERROR, MCA_ERROR_BUSY) || attempt == MAX_BUSY_ATTEMPTS) {
        g_propagate_error(error, g_error_copy(cause));
        return FALSE;
    }
    if (attempt == 1)
        g_message("waiting for another transaction of rpm-ostree to end");
    g_usleep(mca_backoff_delay_ms(attempt) * G_TIME_SPAN_MILLISECOND);
    return TRUE;
}

gboolean
mca_rpm_ostree_transact(const char *root, const char *const *arguments, McaRpmGuard guard, gpointer data,
                        GError **error)
{
    for (guint attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(GBytes) output =
            guard == NULL || guard(data, &cause) ? run(root, arguments, TRANSACTION_LIMIT_MS, &cause) : NULL;
        if (output != NULL)
            return TRUE;
        if (!wait_if_busy(attempt, cause, error))
            return FALSE;
    }
}

static GBytes *
ask_status(const char *root, GError **error)
{
    return run(root, (const char *const[]){"status", "--json", NULL}, QUESTION_LIMIT_MS, error);
}

gboolean
mca_rpm_ostree_check_idle(const char *root, GError **error)
{
    g_autoptr(GBytes) output = ask_status(root, error);
    g_autoptr(json_t) status = output != NULL ? mca_json_load(output, error) : NULL;
    return status != NULL &&
           (mca_json_get(status, "transaction") == NULL ||
            mca_fail(error, MCA_ERROR_BUSY,
                     "rpm-ostree has a transaction in progress; let it end, or run `rpm-ostree cancel`"));
}

gboolean
mca_rpm_ostree_wait_until_idle(const char *root, GError **error)
{
    for (guint attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        if (mca_rpm_ostree_check_idle(root, &cause))
            return TRUE;
        if (!wait_if_busy(attempt, cause, error))
            return FALSE;
    }
}

McaRpmStatus *
mca_rpm_ostree_status(const char *root, GError **error)
{
    g_autoptr(GBytes) output = ask_status(root, error);
    if (output == NULL)
        return NULL;
    McaRpmStatus *status = mca_rpm_status_parse(output, error);
    return status != NULL ? status : mca_null(mca_prefix_error(error, "reading `rpm-ostree status --json`"));
}

gboolean
mca_rpm_ostree_register(const char *root, gboolean replace_active, GError **error)
{
    static const char option[] = "--register-driver=" MCA_RPM_DRIVER_NAME;
    /* The empty revision means that nothing is deployed. */
    const char *const arguments[] = {"deploy", "", option, replace_active ? "--bypass-driver" : NULL, NULL};
    return mca_rpm_ostree_transact(root, arguments, NULL, NULL, error);
}
