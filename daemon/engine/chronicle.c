/* Keeps the record of the update under way, from the phases that the state goes through. */
#include "common/collections.h"
#include "daemon/engine/history.h"
#include "daemon/engine/pass.h"
#include "daemon/host/force.h"
#include "daemon/host/state-dir.h"

static McaCause
find_cause(const McaPass *pass)
{
    const McaState *state = pass->state;

    if (state->rollback_from != NULL)
        return MCA_CAUSE_ROLLBACK;
    /* A release that kept no records has begun this update. */
    if (pass->plan == NULL)
        return MCA_CAUSE_UNKNOWN;
    if (mca_state_dir_has(pass->host->disk, MCA_FILE_RETRY))
        return MCA_CAUSE_RETRY;
    if (mca_force_is_asked(pass->host->disk))
        return MCA_CAUSE_FORCE;
    if (!pass->plan->is_current)
        return MCA_CAUSE_CONFIG;
    return mca_plan_changes_image(pass->plan) && g_hash_table_size(state->tags) > 0 ? MCA_CAUSE_TAG
                                                                                    : MCA_CAUSE_DRIFT;
}

static void
set_side(McaUpdateSide *side, const McaIdentity *identity)
{
    mca_string_set(&side->config, identity->config);
    mca_string_set(&side->image, identity->image);
    mca_string_set(&side->stream, identity->stream);
}

static void
note_target(McaState *state)
{
    set_side(&state->update->to, &state->desired);
    mca_string_set(&state->update->revision, state->source_revision);
    mca_update_record_set_work(state->update, state->changes, state->actions);
}

static void
begin_record(McaPass *pass)
{
    McaState *state = pass->state;
    McaUpdateRecord *record = state->update = mca_update_record_new();

    record->target_key = g_strdup(state->target_key);
    record->cause = find_cause(pass);
    record->began = g_get_real_time() / G_USEC_PER_SEC;
    set_side(&record->from, &state->current);
    note_target(state);
}

/* Or a registry that is away for a night would push all else out of the history. */
static void
absorb_same_failure(McaUpdateRecord *record, const McaUpdateRecord *last)
{
    if (last == NULL || (record->result != MCA_RESULT_FAILED && record->result != MCA_RESULT_ROLLED_BACK) ||
        last->result != record->result || last->cause != record->cause ||
        g_strcmp0(last->target_key, record->target_key) != 0)
        return;

    mca_string_set(&record->id, last->id);
    record->began = last->began;
    record->tries += last->tries;
    record->reboots += last->reboots;
    record->outage_ms += last->outage_ms;
}

static void
end_record(McaPass *pass, McaResult result)
{
    McaState *state = pass->state;
    McaUpdateRecord *record = g_steal_pointer(&state->update);

    record->result = result;
    record->ended = g_get_real_time() / G_USEC_PER_SEC;
    if (result == MCA_RESULT_VERIFIED)
        set_side(&record->to, &state->current);
    else if (result != MCA_RESULT_SUPERSEDED)
        mca_update_record_set_problems(record, state->findings);
    absorb_same_failure(record, state->last_update);

    g_clear_pointer(&state->last_update, mca_update_record_free);
    state->last_update = record;
    pass->history_is_current = FALSE;
}

static McaResult
find_result(const McaState *state, McaPhase last_phase)
{
    if (last_phase == MCA_PHASE_VERIFY)
        return MCA_RESULT_VERIFIED;
    if (last_phase == MCA_PHASE_REVERT)
        return MCA_RESULT_ROLLED_BACK;

    /* The problems may be those of what the source wants by now. */
    gboolean same = g_strcmp0(state->desired.config, state->update->to.config) == 0;
    return same && !mca_findings_ok(state->findings) ? MCA_RESULT_FAILED : MCA_RESULT_SUPERSEDED;
}

void
mca_pass_chronicle(McaPass *pass, McaPhase before, gint64 outage_ms)
{
    McaState *state = pass->state;
    gboolean under_way = state->phase >= MCA_PHASE_PREPARE;

    if (state->update != NULL && under_way && g_strcmp0(state->update->target_key, state->target_key) != 0) {
        state->update->outage_ms += outage_ms;
        outage_ms = 0;
        end_record(pass, MCA_RESULT_SUPERSEDED);
    }
    if (state->update == NULL && (under_way || before >= MCA_PHASE_COMMIT))
        begin_record(pass);
    if (state->update == NULL)
        return;

    state->update->outage_ms += outage_ms;
    if (under_way)
        state->update->reboots = MAX(state->update->reboots, state->reboots);
    if (under_way && before < MCA_PHASE_COMMIT)
        note_target(state);
    if (state->phase == MCA_PHASE_IDLE)
        end_record(pass, find_result(state, before));
}

void
mca_pass_update_history(McaPass *pass)
{
    const McaState *state = pass->state;
    g_autoptr(GError) error = NULL;

    /* Not from the commit on, where the way back may need the room. One that is superseded in its drain must
     * be filed then, before the next takes its place in the state. */
    if (pass->history_is_current || state->last_update == NULL || state->phase >= MCA_PHASE_COMMIT)
        return;
    pass->history_is_current = TRUE;
    if (!mca_history_add(pass->host->disk, state->last_update, &error))
        g_warning("the last update is not in the history yet: %s", error->message);
}
