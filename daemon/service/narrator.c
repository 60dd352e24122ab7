#include "daemon/service/narrator.h"

#include "common/collections.h"
#include "daemon/log.h"

#include <systemd/sd-daemon.h>

/* These are part of the interface: units/mcagent.catalog and docs/operating.md list them. */
#define ID_WORKING "d47c0aae9175482689c1b74548cf7dc9"
#define ID_DONE "a9c2f0dc3d1c49739dde6c194265bf5b"
#define ID_PROBLEM "294e40f2b5284c97aa4682f4db63dbe1"
#define ID_REBOOT "20c26ebbc491430fba95a56fba85f053"
#define ID_VERIFIED "006bcdcf74d14c06bf7ab3159db689e6"
#define ID_ROLLED_BACK "8628d19836eb4def9a2fdc6d3a2ce7dc"
#define ID_ABANDONED "97dc2ca589b74c25bcb5ffebeadfa273"

static char *
summarize(const McaState *state)
{
    g_autofree char *reason = mca_state_get_reason(state);
    const char *name = mca_state_get_name(state);
    const char *config = state->desired.config != NULL ? state->desired.config : "the source";
    const char *phase = mca_phase_names[state->phase];

    if (reason != NULL)
        return g_strdup_printf("%s: %s", name, reason);
    if (state->waiting_for != NULL && state->phase > MCA_PHASE_WAIT)
        return g_strdup_printf("%s on %s: %s, waiting for %s", name, config, phase, state->waiting_for);
    if (state->waiting_for != NULL)
        return g_strdup_printf("%s on %s: waiting for %s", name, config, state->waiting_for);
    if (state->phase != MCA_PHASE_IDLE)
        return g_strdup_printf("%s on %s: %s", name, config, phase);
    return g_strdup_printf(
        "%s: %s", name, state->current.config != NULL ? state->current.config : "no config has been applied");
}

static void
add_problems(McaLogEntry *entry, const McaFindings *findings)
{
    MCA_FOREACH (const GError, problem, findings->problems)
        mca_log_entry_add(entry, "PROBLEM", mca_error_name(problem));
}

static void
log_state(const McaState *state, const char *id, const char *message)
{
    g_autoptr(McaLogEntry) entry = mca_log_entry_new(id);

    mca_log_entry_add(entry, "STATE", mca_state_get_name(state));
    mca_log_entry_add(entry, "PHASE", mca_phase_names[state->phase]);
    mca_log_entry_add(entry, "CURRENT_CONFIG", state->current.config);
    mca_log_entry_add(entry, "DESIRED_CONFIG", state->desired.config);
    mca_log_entry_add(entry, "REVISION", state->source_revision);
    mca_log_entry_add(entry, "UPDATE", state->update != NULL ? state->update->id : NULL);
    add_problems(entry, state->findings);
    mca_log_entry_send(entry, !mca_findings_ok(state->findings), message);
}

static void
log_update(const McaUpdateRecord *record)
{
    gboolean rolled_back = record->result == MCA_RESULT_ROLLED_BACK;
    g_autoptr(McaLogEntry) entry = mca_log_entry_new(record->result == MCA_RESULT_VERIFIED ? ID_VERIFIED
                                                     : rolled_back                         ? ID_ROLLED_BACK
                                                                                           : ID_ABANDONED);
    g_autofree char *outage = g_strdup_printf("%" G_GINT64_FORMAT, record->outage_ms);
    g_autofree char *outcome = mca_update_record_describe(record);
    g_autofree char *message = g_strdup_printf(
        "Update to %s: %s", record->to.config != NULL ? record->to.config : "no config", outcome);

    mca_log_entry_add(entry, "UPDATE", record->id);
    mca_log_entry_add(entry, "DESIRED_CONFIG", record->to.config);
    mca_log_entry_add(entry, "REVISION", record->revision);
    mca_log_entry_add(entry, "CAUSE", mca_cause_names[record->cause]);
    mca_log_entry_add(entry, "RESULT", mca_result_names[record->result]);
    mca_log_entry_add(entry, "OUTAGE_MS", outage);
    add_problems(entry, record->findings);
    mca_log_entry_send(entry, rolled_back, message);
}

/* Returns whether the last update of @state is news. A failure that only repeats is not. */
static gboolean
take_last_update(McaNarrator *narrator, const McaState *state)
{
    if (state->last_update == NULL || g_strcmp0(state->last_update->id, narrator->last_update) == 0)
        return FALSE;
    mca_string_set(&narrator->last_update, state->last_update->id);
    return TRUE;
}

static void
notify(const McaNarrator *narrator)
{
    sd_notifyf(0, "STATUS=%s%s%s", narrator->status != NULL ? narrator->status : "Starting",
               narrator->trouble != NULL ? "; but " : "", narrator->trouble != NULL ? narrator->trouble : "");
}

/* This also has what changes too often for a log. */
static void
set_status(McaNarrator *narrator, const McaState *state, const char *summary)
{
    g_autoptr(GString) status = g_string_new(summary);
    const McaPull *pull = &state->pull;

    if (!mca_findings_ok(state->findings) && state->phase != MCA_PHASE_IDLE)
        g_string_append_printf(status, " (phase: %s)", mca_phase_names[state->phase]);
    if (pull->image != NULL && pull->total_bytes > 0)
        g_string_append_printf(status, ", pulled %.0f%%",
                               100.0 * (double)pull->done_bytes / (double)pull->total_bytes);
    if (g_strcmp0(status->str, narrator->status) == 0)
        return;
    mca_string_set(&narrator->status, status->str);
    notify(narrator);
}

void
mca_narrator_begin(McaNarrator *narrator, const McaState *stored)
{
    take_last_update(narrator, stored);
}

void
mca_narrator_clear(McaNarrator *narrator)
{
    g_free(narrator->status);
    g_free(narrator->trouble);
    g_free(narrator->last_update);
}

void
mca_narrator_tell(McaNarrator *narrator, const McaState *before, const McaState *state)
{
    g_autofree char *old_summary = before != NULL ? summarize(before) : NULL;
    g_autofree char *summary = summarize(state);
    const char *id = !mca_findings_ok(state->findings)                ? ID_PROBLEM
                     : g_str_equal(mca_state_get_name(state), "Done") ? ID_DONE
                                                                      : ID_WORKING;

    MCA_FOREACH (const char, warning, state->findings->warnings)
        if (before == NULL ||
            !g_ptr_array_find_with_equal_func(before->findings->warnings, warning, g_str_equal, NULL))
            g_warning("%s", warning);
    if (take_last_update(narrator, state))
        log_update(state->last_update);
    if (g_strcmp0(old_summary, summary) != 0)
        log_state(state, id, summary);
    set_status(narrator, state, summary);
}

gboolean
mca_narrator_tell_trouble(McaNarrator *narrator, const char *trouble)
{
    if (g_strcmp0(trouble, narrator->trouble) == 0)
        return FALSE;
    mca_string_set(&narrator->trouble, trouble);
    notify(narrator);
    return TRUE;
}

void
mca_narrator_tell_reboot(const McaState *state, const char *why)
{
    log_state(state, ID_REBOOT, why);
}
