/* mcagent status. */
#include "daemon/cli/status.h"

#include "common/collections.h"
#include "common/text.h"
#include "daemon/cli/meter.h"
#include "daemon/cli/pool.h"
#include "daemon/cli/print.h"
#include "daemon/host/boot.h"
#include "daemon/host/lock-list.h"
#include "daemon/host/other-daemon.h"
#include "daemon/host/state-dir.h"
#include "daemon/rollout/notes.h"

#define MAX_SHOWN_CHANGES 10

/* A service that refuses its settings does not get as far as storing that. */
static gboolean
check_settings(McaHost *host, McaState *state)
{
    g_autoptr(McaFindings) findings = mca_findings_new();

    mca_settings_free(mca_cli_load_settings(host, FALSE, findings));
    MCA_FOREACH (const GError, problem, findings->problems)
        mca_findings_add_error(state->findings, problem);
    return mca_findings_ok(findings);
}

static void
warn_of_trouble(McaDisk *disk, McaFindings *findings)
{
    g_autofree char *note = mca_state_dir_read_note(disk, MCA_FILE_TROUBLE);
    if (note == NULL)
        return;

    g_autofree char *trouble = mca_text_printable(note);
    mca_findings_warn(findings, "%s: %s",
                      mca_lock_list_has(disk, MCA_FILE_SERVICE_LOCK)
                          ? "the service cannot follow the cluster, and keeps trying"
                          : "the service last failed with",
                      trouble);
}

McaState *
mca_status_read(McaHost *host, gboolean *settings_ok, GError **error)
{
    McaDisk *disk = host->disk;
    g_autoptr(GError) rival = NULL;
    McaState *state = mca_state_load(disk, error);
    if (state == NULL)
        return NULL;

    *settings_ok = check_settings(host, state);
    if (state->phase == MCA_PHASE_DRAIN && state->waiting_for == NULL)
        state->waiting_for = mca_notes_get_obstacle(disk);
    if (mca_state_dir_has(disk, MCA_FILE_PAUSED))
        mca_findings_warn(state->findings, "updates are paused until `mcagent resume`");
    if (!mca_other_daemon_check(disk, &rival))
        mca_findings_warn(state->findings, "%s", rival->message);
    warn_of_trouble(disk, state->findings);
    mca_boot_check_fallback(host, state->findings);
    return state;
}

json_t *
mca_status_to_json(const McaState *state)
{
    json_t *report = mca_state_to_report(state, G_MAXUINT);
    json_object_set_new(report, "lastUpdate", mca_update_record_to_json(state->last_update));
    return report;
}

static gboolean
awaits_admins_reboot(const McaHost *host, const McaState *state)
{
    return (state->phase == MCA_PHASE_COMMIT ? state->deployment != NULL
                                             : state->phase == MCA_PHASE_ACTIVATE) &&
           mca_actions_have(state->actions, MCA_ACTION_REBOOT) && state->reboots == 0 &&
           !mca_engine_is_trial_boot(host, state);
}

static char *
advise_new_host(const McaSource *source, gboolean served)
{
    const char *directory = source->settings->from[0];

    if (mca_source_is_cluster(source) || mca_source_has_own_manifests(source))
        return served
                   ? NULL
                   : g_strdup("run `systemctl start mcagent`; `mcagent --once` shows what it would change");
    if (directory == NULL)
        return NULL;
    return g_strdup_printf("put a manifest in %s; `mcagent --once` shows what it would change%s", directory,
                           served ? "" : ", and `systemctl start mcagent` applies it");
}

/* NULL if there is nothing for the admin to do. */
static char *
advise(const McaSource *source, const McaState *state, gboolean settings_ok, gboolean served)
{
    gboolean ok = mca_findings_ok(state->findings);
    gboolean in_pass = mca_lock_list_has(source->host->disk, MCA_FILE_LOCK);

    if (!settings_ok)
        return g_strdup("put right the settings that are named above, and run `systemctl restart mcagent`");
    if (mca_findings_have(state->findings, MCA_ERROR_TARGET_HELD) ||
        (!ok && state->held_key != NULL && g_strcmp0(state->held_key, state->target_key) == 0))
        return g_strdup_printf("correct the config, or run `mcagent retry%s` to try it again as it is",
                               mca_source_is_self_rollout(source) ? " --pool NAME" : "");
    if (!ok)
        return g_strdup(served ? "put right what is named above; the service then recovers by itself"
                               : "put right what is named above, and run `mcagent --once --apply`");
    if (state->wait.reason == MCA_WAIT_PAUSE && mca_state_dir_has(source->host->disk, MCA_FILE_PAUSED))
        return g_strdup("run `mcagent resume`");
    if (in_pass)
        return NULL;
    if (awaits_admins_reboot(source->host, state))
        return g_strdup("reboot, to finish the update");
    if (state->phase != MCA_PHASE_IDLE && !served)
        return g_strdup(
            "run `systemctl start mcagent` or `mcagent --once --apply`, to go on with the update");
    return state->current.config == NULL && state->desired.config == NULL ? advise_new_host(source, served)
                                                                          : NULL;
}

void
mca_status_print_activity(const McaState *state)
{
    g_autofree char *activity = mca_print_describe_phase(state);
    guint problems = state->findings->problems->len;
    McaStyle style = mca_print_choose_style(state);

    if (state->phase == MCA_PHASE_IDLE && problems > 0)
        mca_style_line(stdout, style, mca_state_get_name(state), ": %u problem%s.", problems,
                       problems == 1 ? "" : "s");
    else
        mca_style_line(stdout, style, mca_state_get_name(state), ": %s.", activity);

    if (state->pull.image != NULL) {
        g_autofree char *amount = mca_meter_describe(state->pull.done_bytes, state->pull.total_bytes);
        mca_style_line(stdout, MCA_STYLE_PLAIN, "Pulling ", "%s: %s", state->pull.image, amount);
    }
    if (state->waiting_for != NULL && state->phase != MCA_PHASE_WAIT)
        mca_style_line(stdout, MCA_STYLE_PLAIN, "Waiting for ", "%s.", state->waiting_for);
}

static void
print_fields(const McaState *state, gboolean served)
{
    mca_print_identities(state);
    if (state->source_revision != NULL) {
        g_autofree char *revision = g_strconcat("revision ", state->source_revision, NULL);
        mca_print_field("Source:", revision);
    }
    mca_print_field("Service:", served ? "running" : "not running");
    if (state->last_update != NULL) {
        g_autofree char *when = mca_style_format_time(state->last_update->ended);
        g_autofree char *outcome = mca_update_record_describe(state->last_update);
        g_autofree char *last = g_strdup_printf("%s: %s", when, outcome);
        mca_print_field("Last:", last);
    }
}

void
mca_status_print(const McaSource *source, const McaState *state, gboolean settings_ok)
{
    gboolean served = mca_lock_list_has(source->host->disk, MCA_FILE_SERVICE_LOCK);
    g_autofree char *advice = advise(source, state, settings_ok, served);

    mca_status_print_activity(state);
    putchar('\n');
    print_fields(state, served);
    if (state->changes->len > 0) {
        putchar('\n');
        mca_print_changes(state->changes,
                          MAX(state->changes->len, state->update != NULL ? state->update->change_count : 0),
                          MAX_SHOWN_CHANGES);
        mca_print_actions(state->actions);
    }
    if (state->findings->problems->len + state->findings->warnings->len > 0 || advice != NULL)
        putchar('\n');
    mca_print_findings_to(stdout, state->findings);
    if (advice != NULL)
        mca_style_line(stdout, MCA_STYLE_BOLD, "To do:", " %s.", advice);
}

static void
print_json(const McaSource *source, const McaState *state, gboolean settings_ok)
{
    gboolean served = mca_lock_list_has(source->host->disk, MCA_FILE_SERVICE_LOCK);
    g_autofree char *advice = advise(source, state, settings_ok, served);
    g_autoptr(json_t) report = mca_status_to_json(state);

    json_object_set_new(report, "serviceRunning", json_boolean(served));
    json_object_set_new(report, "advice", advice != NULL ? json_string(advice) : json_null());
    mca_print_json(report);
}

int
mca_command_status(const McaInvocation *invocation)
{
    const McaSource *source = &invocation->source;
    if (source->pool != NULL && mca_source_is_cluster(source))
        return mca_command_pool_status(invocation);
    if (invocation->flags.watch)
        return mca_status_watch(invocation);

    g_autoptr(GError) error = NULL;
    gboolean settings_ok;
    g_autoptr(McaState) state = mca_status_read(source->host, &settings_ok, &error);
    if (state == NULL)
        return mca_cli_fail(&invocation->flags, error);

    if (invocation->flags.json)
        print_json(source, state, settings_ok);
    else
        mca_status_print(source, state, settings_ok);
    return MCA_EXIT_SUCCESS;
}
