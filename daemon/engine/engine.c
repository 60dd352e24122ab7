#include "daemon/engine/engine.h"

#include "daemon/engine/pass.h"
#include "daemon/host/state-dir.h"

void
mca_engine_options_clear(McaEngineOptions *options)
{
    g_free(options->health.kubeconfig);
    g_free(options->health.node_name);
}

/* An update that has a deployment is finished with the back end that made it. The option that chose that one
 * does not reach the units, and the update itself may have changed the setting. */
static gboolean
match_backend(McaPass *pass, GError **error)
{
    const McaState *state = pass->state;
    McaHost *host = pass->host;
    gboolean needed =
        (state->deployment != NULL || state->live_candidate != NULL) && state->phase >= MCA_PHASE_COMMIT;
    gboolean by_rpm_ostree = g_strcmp0(state->backend, "rpm-ostree") == 0;

    if (!needed && pass->borrowed_os) {
        g_clear_pointer(&host->os, mca_os_free);
        host->os = g_steal_pointer(&pass->own_os);
        pass->borrowed_os = FALSE;
    }
    if (!needed || pass->borrowed_os ||
        (host->os != NULL && g_str_equal(host->os->class->name, by_rpm_ostree ? "rpm-ostree" : "ostree")))
        return TRUE;

    pass->borrowed_os = TRUE;
    pass->own_os = g_steal_pointer(&host->os);
    if (mca_host_use_backend(host, by_rpm_ostree ? MCA_BACKEND_RPM_OSTREE : MCA_BACKEND_OSTREE, error) &&
        host->os == NULL)
        mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE,
                 "the update under way has a deployment, but the host was not booted by ostree; boot it so");
    return host->os != NULL;
}

static gboolean
run_phase(McaPass *pass)
{
    static gboolean (*const phases[])(McaPass *) = {
        [MCA_PHASE_IDLE] = mca_phase_plan,         [MCA_PHASE_PLAN] = mca_phase_plan,
        [MCA_PHASE_PREPARE] = mca_phase_prepare,   [MCA_PHASE_WAIT] = mca_phase_wait,
        [MCA_PHASE_DRAIN] = mca_phase_drain,       [MCA_PHASE_COMMIT] = mca_phase_commit,
        [MCA_PHASE_ACTIVATE] = mca_phase_activate, [MCA_PHASE_VERIFY] = mca_phase_verify,
        [MCA_PHASE_REVERT] = mca_phase_revert,
    };
    g_autoptr(GError) error = NULL;
    McaPhase phase = pass->state->phase;

    if (!mca_pass_check_alone(pass))
        return FALSE;
    if (!match_backend(pass, &error))
        return mca_pass_stall(pass, error);

    /* Up to the commit nothing has changed, so each pass plans afresh, for whatever is wanted by now. */
    if (phase < MCA_PHASE_COMMIT && pass->request == NULL)
        return FALSE;
    if (phase < MCA_PHASE_COMMIT && pass->plan == NULL)
        phase = MCA_PHASE_PLAN;
    return phases[phase](pass);
}

gboolean
mca_engine_is_trial_boot(const McaHost *host, const McaState *state)
{
    return state->phase >= MCA_PHASE_COMMIT && state->phase <= MCA_PHASE_VERIFY &&
           g_strcmp0(state->boot_id, host->boot_id) != 0;
}

static void
take_boot_failure(McaPass *pass)
{
    g_autoptr(GError) error = NULL;
    if (pass->options.boot_failure == NULL || !mca_engine_is_trial_boot(pass->host, pass->state))
        return;

    pass->state->activated = TRUE;
    mca_fail(&error, MCA_ERROR_HEALTH_CHECK_FAILED, "after the update, %s", pass->options.boot_failure);
    mca_pass_go_back(pass, error, MCA_HOLD_TARGET);
}

/* systemd also starts the boot step long after the boot, when a service that requires it restarts. */
static gboolean
is_boot_step_out_of_turn(const McaPass *pass)
{
    return pass->options.occasion == MCA_OCCASION_BOOT && pass->host->root == NULL &&
           pass->state->phase != MCA_PHASE_REVERT && !mca_pass_has_rebooted(pass);
}

static McaState *
lock_and_load(McaPass *pass, GError **error)
{
    McaDisk *disk = pass->host->disk;

    if ((mca_state_dir_has(disk, MCA_FILE_LOCK) || mca_state_dir_has(disk, MCA_FILE_STATE)) &&
        (pass->lock = mca_state_dir_lock(disk, MCA_FILE_LOCK, error)) < 0)
        return NULL;
    return mca_state_load(disk, error);
}

/* A drain may be on the disk only because its try could not store that it had failed. So it is asked for
 * again only if the state can be written. */
static void
take_stored_state(McaPass *pass)
{
    McaState *state = pass->state;
    gboolean asks_for_drain =
        pass->options.supervised && state->phase == MCA_PHASE_DRAIN && pass->options.drained_for == NULL;

    pass->saved = state->recovered || asks_for_drain ? g_bytes_new(NULL, 0) : mca_state_serialize(state);
    if (asks_for_drain)
        mca_pass_advance(pass, state->phase);
    else if (state->recovered)
        mca_pass_enter(pass, state->phase);
}

McaState *
mca_engine_run(McaHost *host, const McaRequest *request, const McaEngineOptions *options)
{
    g_autoptr(GError) error = NULL;
    McaPass pass = {host, request, *options, .lock = -1};

    pass.state = lock_and_load(&pass, &error);
    if (pass.state == NULL) {
        mca_fd_close(pass.lock);
        McaState *failed = mca_state_new_failed(error);
        failed->mixed_boot = options->occasion == MCA_OCCASION_BOOT && error->code != MCA_ERROR_BUSY &&
                             mca_state_dir_has(host->disk, MCA_FILE_JOURNAL);
        return failed;
    }

    take_stored_state(&pass);
    if (options->occasion == MCA_OCCASION_UPDATE && pass.state->phase == MCA_PHASE_IDLE)
        mca_pass_tidy_up(&pass);
    mca_pass_resume_going_back(&pass);
    mca_pass_set_request(&pass, request);
    if (options->supervised)
        mca_pass_keep_request(&pass, request);
    mca_pass_take_rollback(&pass);
    mca_pass_forget_if_overtaken(&pass);
    take_boot_failure(&pass);
    for (gboolean go_on = !is_boot_step_out_of_turn(&pass); go_on;)
        go_on = run_phase(&pass);
    if (mca_findings_ok(pass.state->findings))
        mca_pass_keep_request(&pass, request);

    /* An update that waits for its reboot goes on, but what is wrong with the source must not go unsaid. */
    if (pass.request != NULL && pass.state->phase >= MCA_PHASE_COMMIT)
        mca_findings_add_all(pass.state->findings, pass.request->findings);

    g_clear_pointer(&pass.rollback, mca_request_free);
    g_clear_pointer(&pass.own_os, mca_os_free);
    g_clear_pointer(&pass.plan, mca_plan_free);
    g_clear_pointer(&pass.stored, mca_target_free);
    g_bytes_unref(pass.saved);
    g_free(pass.target_key);
    mca_fd_close(pass.lock);
    return pass.state;
}
