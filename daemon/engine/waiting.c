#include "daemon/engine/waiting.h"

#include "daemon/host/inhibitors.h"
#include "daemon/host/state-dir.h"

/* Takes @what. */
static gboolean
wait_for(McaState *state, McaWaitReason reason, char *what)
{
    state->wait.reason = reason;
    state->waiting_for = what;
    return TRUE;
}

static char *
describe_window(GTimeZone *zone, gint64 opens)
{
    g_autoptr(GDateTime) utc = opens != 0 ? g_date_time_new_from_unix_utc(opens) : NULL;
    g_autoptr(GDateTime) local = utc != NULL ? g_date_time_to_timezone(utc, zone) : NULL;

    if (local == NULL)
        return g_strdup(
            "the settings of its reboot windows to be put right; `mcagent --once` names the fault");
    return g_date_time_format(local, "the reboot window that opens on %a %F at %R %Z");
}

static gboolean
waits_for_window(McaState *state, const McaEngineOptions *options)
{
    McaWindowVerdict window =
        mca_windows_judge(options->windows, options->zone, g_get_real_time() / G_USEC_PER_SEC);
    state->wait.until = window.until;
    return !window.open && wait_for(state, MCA_WAIT_WINDOW, describe_window(options->zone, window.until));
}

/* A logind that is broken may be just what the update mends. */
static gboolean
waits_for_inhibitor(McaState *state, const McaHost *host)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *holder = NULL;

    if (!mca_inhibitors_find(host, &holder, &error))
        mca_findings_warn(state->findings, "inhibitor locks are ignored, since logind did not list them: %s",
                          error->message);
    return holder != NULL &&
           wait_for(state, MCA_WAIT_INHIBITOR, g_strconcat("the inhibitor lock of ", holder, NULL));
}

gboolean
mca_waiting_decide(McaState *state, const McaHost *host, const McaEngineOptions *options)
{
    /* An admin who does the reboot also chooses its time. */
    gboolean reboots =
        options->reboot && options->windows != NULL && mca_actions_have(state->actions, MCA_ACTION_REBOOT);

    mca_waiting_end(state);
    if (state->rollback_from != NULL || (state->changes->len == 0 && state->phase == MCA_PHASE_IDLE))
        return FALSE;
    if (mca_state_dir_has(host->disk, MCA_FILE_PAUSED))
        return wait_for(state, MCA_WAIT_PAUSE, g_strdup("`mcagent resume`"));
    /* A new host must still get its first config. */
    if (options->pool_paused && state->current.config != NULL && !options->health.before_kubelet)
        return wait_for(state, MCA_WAIT_PAUSE, g_strdup("its pool's spec.paused to be false"));
    if (reboots && (waits_for_window(state, options) || waits_for_inhibitor(state, host)))
        return TRUE;

    /* Last, so that no node keeps the others from a slot that it cannot use. */
    const McaGoal goal = {state->desired.config, state->desired.layered_image};
    return options->needs_slot && !mca_goal_equal(&options->slot_for, &goal) &&
           wait_for(state, MCA_WAIT_SLOT, g_strdup("a rollout slot"));
}

void
mca_waiting_end(McaState *state)
{
    state->wait = (McaWait){0};
    g_clear_pointer(&state->waiting_for, g_free);
}
