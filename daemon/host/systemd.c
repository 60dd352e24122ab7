#include "daemon/host/systemd.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/host/bus.h"
#include "daemon/host/program.h"

#include <signal.h>
#include <systemd/sd-daemon.h>
#include <systemd/sd-login.h>

#define JOB_TIMEOUT_US (10 * G_TIME_SPAN_MINUTE)
#define START_PATIENCE_US (2 * G_TIME_SPAN_MINUTE)
#define START_POLL_US (100 * G_TIME_SPAN_MILLISECOND)
#define ANY_OF(...) ((const char *const[]){__VA_ARGS__, NULL})
#define SIGNAL_REBOOT (SIGRTMIN + 5) /* from systemd(1) */

typedef struct {
    const char *path;
    char *result;
} Job;

static int
on_job_removed(sd_bus_message *message, void *data, sd_bus_error *unused)
{
    Job *job = data;
    const char *path, *result;

    if (sd_bus_message_read(message, "uoss", NULL, &path, NULL, &result) >= 0 &&
        g_strcmp0(path, job->path) == 0)
        mca_string_set(&job->result, result);
    return 0;
}

static int
wait_for_job(sd_bus *bus, const Job *job)
{
    gint64 deadline = g_get_monotonic_time() + JOB_TIMEOUT_US;
    int result = 0;

    for (gint64 left; result >= 0 && job->result == NULL && (left = deadline - g_get_monotonic_time()) > 0;)
        if ((result = sd_bus_process(bus, NULL)) == 0)
            result = sd_bus_wait(bus, left);
    return result;
}

static gboolean
run_job(sd_bus *bus, const char *method, const char *unit, GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autoptr(sd_bus_slot) match = NULL;
    g_autoptr(sd_bus_message) reply = NULL;
    Job job = {0};

    /* systemd tells whoever queued a job of its end. The signal waits in the queue until the job's path is
     * known. */
    int result = sd_bus_match_signal(bus, &match, MCA_BUS_MANAGER, "JobRemoved", on_job_removed, &job);
    if (result >= 0)
        result = sd_bus_call_method(bus, MCA_BUS_MANAGER, method, &cause, &reply, "ss", unit, "replace");
    if (result >= 0)
        result = sd_bus_message_read(reply, "o", &job.path);
    if (result >= 0)
        result = wait_for_job(bus, &job);

    g_autofree char *outcome = job.result;
    if (result < 0)
        return mca_bus_fail(error, result, &cause);
    if (g_strcmp0(outcome, "done") != 0 && g_strcmp0(outcome, "skipped") != 0)
        return mca_fail(error, MCA_ERROR_HOST, "the job's result is \"%s\"; see `journalctl -u %s`",
                        outcome != NULL ? outcome : "still running", unit);
    return TRUE;
}

/* Whether @property of @unit has one of the values in @wanted. */
static gboolean
check_state(sd_bus *bus, const char *unit, const char *property, const char *const *wanted, gboolean *matches,
            GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autofree char *path = NULL;
    g_autofree char *value = NULL;

    int result = sd_bus_path_encode("/org/freedesktop/systemd1/unit", unit, &path);
    if (result >= 0)
        result = sd_bus_get_property_string(bus, MCA_BUS_SYSTEMD, path, MCA_BUS_SYSTEMD ".Unit", property,
                                            &cause, &value);
    *matches = value != NULL && g_strv_contains(wanted, value);
    return result >= 0 || mca_bus_fail(error, result, &cause);
}

static gboolean
reload_manager(sd_bus *bus, GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    int result = sd_bus_call_method(bus, MCA_BUS_MANAGER, "Reload", &cause, NULL, NULL);
    return result >= 0 || mca_bus_fail(error, result, &cause);
}

static gboolean
restarts_caller(const McaAction *action)
{
    g_autofree char *own = NULL;
    return action->type == MCA_ACTION_RESTART && g_str_equal(action->service, MCA_AGENT_UNIT) &&
           sd_pid_get_unit(0, &own) >= 0 && g_str_equal(own, MCA_AGENT_UNIT);
}

/* The service lets its worker finish before it stops, so each would wait for the other. */
static gboolean
queue_restart(sd_bus *bus, const char *unit, GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    int result = sd_bus_call_method(bus, MCA_BUS_MANAGER, "RestartUnit", &cause, NULL, "ss", unit, "replace");
    return result >= 0 || mca_bus_fail(error, result, &cause);
}

static gboolean
update_ca_trust(sd_bus *bus, gboolean has_unit, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (has_unit && run_job(bus, "RestartUnit", MCA_CA_TRUST_UNIT, &failure))
        return TRUE;
    if (!g_file_test(MCA_CA_TRUST_PROGRAM, G_FILE_TEST_IS_EXECUTABLE))
        return failure == NULL || mca_fail(error, MCA_ERROR_HOST, "%s", failure->message);

    g_message(MCA_CA_TRUST_UNIT " %s, so " MCA_CA_TRUST_PROGRAM " is run",
              has_unit ? "has failed" : "is missing");
    g_autoptr(GBytes) output = mca_program_run((const char *const[]){MCA_CA_TRUST_PROGRAM, NULL},
                                               (const char *const[]){NULL}, JOB_TIMEOUT_US / 1000, error);
    return output != NULL || mca_prefix_error(error, "running " MCA_CA_TRUST_PROGRAM " in its place");
}

/* A unit that is starting or reloading may have read the old files already. systemd repeats a reload, but
 * would drop one that meets a start. */
static gboolean
reload_unit(sd_bus *bus, const char *unit, GError **error)
{
    gboolean starting, running;

    for (gint64 deadline = g_get_monotonic_time() + START_PATIENCE_US;; g_usleep(START_POLL_US)) {
        if (!check_state(bus, unit, "SubState", ANY_OF("start", "start-post"), &starting, error))
            return FALSE;
        if (!starting || g_get_monotonic_time() > deadline)
            break;
    }
    return check_state(bus, unit, "ActiveState", ANY_OF("active", "reloading", "refreshing"), &running,
                       error) &&
           (!running || run_job(bus, "ReloadUnit", unit, error));
}

/* This also starts: the unit that updates the CA trust runs once and is then inactive. A unit that does not
 * load is not passed over, since its old process would hide that until the next boot. */
static gboolean
restart_unit(sd_bus *bus, const McaAction *action, GError **error)
{
    gboolean absent;

    if (!check_state(bus, action->service, "LoadState", ANY_OF("not-found", "masked"), &absent, error))
        return FALSE;
    if (g_str_equal(action->service, MCA_CA_TRUST_UNIT))
        return update_ca_trust(bus, !absent, error);
    if (restarts_caller(action))
        return queue_restart(bus, action->service, error);
    return absent || run_job(bus, "RestartUnit", action->service, error);
}

static gboolean
run_action(sd_bus *bus, const McaAction *action, GError **error)
{
    if (action->type == MCA_ACTION_DAEMON_RELOAD)
        return reload_manager(bus, error);
    return action->type == MCA_ACTION_RELOAD ? reload_unit(bus, action->service, error)
                                             : restart_unit(bus, action, error);
}

static gboolean
carry_out(const McaAction *action, GError **error)
{
    if (action->type == MCA_ACTION_DRAIN || action->type == MCA_ACTION_REBOOT || sd_booted() <= 0)
        return TRUE;

    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    if (bus != NULL && run_action(bus, action, error))
        return TRUE;
    mca_prefix_error(error, "%s of %s, for %s", mca_action_names[action->type],
                     action->service != NULL ? action->service : "systemd", action->cause);
    return mca_classify_error(error, MCA_ERROR_SERVICE_ACTION_FAILED);
}

gboolean
mca_systemd_run_actions(const GPtrArray *actions, GError **error)
{
    const McaAction *last = NULL;

    MCA_FOREACH (const McaAction, action, actions) {
        if (restarts_caller(action))
            last = action;
        else if (!carry_out(action, error))
            return FALSE;
    }
    return last == NULL || carry_out(last, error);
}

gboolean
mca_systemd_restarts_caller(const GPtrArray *actions)
{
    MCA_FOREACH (const McaAction, action, actions)
        if (restarts_caller(action))
            return TRUE;
    return FALSE;
}

gboolean
mca_systemd_start(const char *unit, GError **error)
{
    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    return (bus != NULL && run_job(bus, "StartUnit", unit, error)) ||
           mca_prefix_error(error, "starting %s", unit);
}

gboolean
mca_systemd_reload(GError **error)
{
    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    return bus != NULL && reload_manager(bus, error);
}

gboolean
mca_systemd_try_restart(const char *unit, GError **error)
{
    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    return bus != NULL && run_job(bus, "TryRestartUnit", unit, error);
}

gboolean
mca_systemd_is_running(const char *unit, gboolean *running, GError **error)
{
    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    return bus != NULL &&
           check_state(bus, unit, "ActiveState", ANY_OF("activating", "active"), running, error);
}

gboolean
mca_systemd_reboot(GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autoptr(sd_bus) bus = mca_bus_open_system(error);
    if (bus == NULL)
        return FALSE;

    /* logind lets the kubelet's delay lock stop the pods first. A host may lack it. */
    if (sd_bus_call_method(bus, MCA_BUS_LOGIND_MANAGER, "Reboot", NULL, NULL, "b", FALSE) >= 0)
        return TRUE;
    int result = sd_bus_call_method(bus, MCA_BUS_MANAGER, "StartUnit", &cause, NULL, "ss", "reboot.target",
                                    "replace-irreversibly");
    return result >= 0 || mca_bus_fail(error, result, &cause);
}

gboolean
mca_systemd_reboot_early(GError **error)
{
    if (sd_booted() <= 0)
        return mca_fail(error, MCA_ERROR_HOST, "systemd is not running");
    return kill(1, SIGNAL_REBOOT) == 0 || mca_fail_errno(error, "signalling systemd");
}
