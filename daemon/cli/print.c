#include "daemon/cli/print.h"

#include "common/collections.h"
#include "common/text.h"
#include "daemon/cli/diff.h"
#include "daemon/cli/meter.h"

#include <stdio.h>

static void
print_findings_to(FILE *stream, const McaFindings *findings)
{
    (void)fflush(stdout);
    MCA_FOREACH (const char, warning, findings->warnings)
        (void)fprintf(stream, "warning: %s\n", warning);
    MCA_FOREACH (const GError, problem, findings->problems)
        (void)fprintf(stream, "error: %s [%s]\n", problem->message, mca_error_name(problem));
}

void
mca_print_findings(const McaFindings *findings)
{
    print_findings_to(stderr, findings);
}

/* From each McaChange to the diffs of its files. */
static GHashTable *
collect_diffs(const McaSteps *steps)
{
    GHashTable *diffs = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    if (steps == NULL)
        return diffs;

    MCA_FOREACH (const McaStep, step, steps->paths) {
        g_autofree char *diff = step->change != NULL ? mca_diff_step(step) : NULL;
        const char *earlier = g_hash_table_lookup(diffs, step->change);
        if (diff != NULL)
            g_hash_table_insert(diffs, (gpointer)step->change,
                                g_strconcat(earlier != NULL ? earlier : "", diff, NULL));
    }
    return diffs;
}

static const char *
get_state_name(const McaState *state, McaView view)
{
    return view <= MCA_VIEW_ROLLBACK && mca_findings_ok(state->findings) && state->changes->len > 0
               ? "Pending"
               : mca_state_get_name(state);
}

static void
print_json(const McaState *state, McaView view, GHashTable *diffs)
{
    g_autoptr(json_t) report = mca_state_to_report(state, G_MAXUINT);

    json_object_set_new(report, "state", json_string(get_state_name(state, view)));
    for (guint i = 0; i < state->changes->len; i++) {
        const char *diff = g_hash_table_lookup(diffs, state->changes->pdata[i]);
        if (diff != NULL)
            json_object_set_new(json_array_get(json_object_get(report, "changes"), i), "diff",
                                json_string(diff));
    }
    json_dumpf(report, stdout, JSON_INDENT(2));
    putchar('\n');
}

G_GNUC_PRINTF(1, 2)
static void
print_line(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *safe = mca_text_printable(text);
    puts(safe);
}

static void
print_identity(const char *label, const McaIdentity *identity)
{
    print_line("%-9s%s", label, identity->config != NULL ? identity->config : "no config");
    if (identity->stream != NULL)
        print_line("%-9sstream %s", "", identity->stream);
    if (identity->image != NULL)
        print_line("%-9simage %s", "", identity->image);
}

static void
print_action(const McaAction *action)
{
    g_autofree char *what = g_strjoin(" ", mca_action_names[action->type], action->service, NULL);

    if (action->rule == NULL)
        print_line("  %s, because of %s (no rule; the default)", what, action->cause);
    else
        print_line("  %s, because of %s (%srule: %s)", what, action->cause,
                   action->by_default ? "default " : "", action->rule);
}

static void
print_changes(const McaState *state, GHashTable *diffs)
{
    static const char marks[] = {[MCA_VERB_ADD] = '+', [MCA_VERB_CHANGE] = '~', [MCA_VERB_REMOVE] = '-'};

    putchar('\n');
    MCA_FOREACH (const McaChange, change, state->changes) {
        const char *diff = g_hash_table_lookup(diffs, change);
        gboolean detailed = change->detail != NULL;
        print_line("  %c %s %s%s%s%s", marks[change->verb], mca_kind_names[change->kind], change->name,
                   detailed ? " (" : "", detailed ? change->detail : "", detailed ? ")" : "");
        if (diff != NULL)
            printf("%s", diff);
    }

    printf("\nDisruption:%s\n", state->actions->len == 0 ? " none" : "");
    MCA_FOREACH (const McaAction, action, state->actions)
        print_action(action);
}

static const char *
describe_phase(McaPhase phase)
{
    static const char *const descriptions[] = {
        [MCA_PHASE_IDLE] = "no update is under way",
        [MCA_PHASE_PLAN] = "an interrupted update is planned again",
        [MCA_PHASE_PREPARE] = "the update is being pulled and staged",
        [MCA_PHASE_WAIT] = "the update is ready, and waits",
        [MCA_PHASE_DRAIN] = "the update is ready, and waits for the node to be drained",
        [MCA_PHASE_COMMIT] = "the update is being written, or waits for the reboot that writes it",
        [MCA_PHASE_ACTIVATE] = "the update is written, and waits for its reloads or its reboot",
        [MCA_PHASE_VERIFY] = "the update waits to be verified",
        [MCA_PHASE_REVERT] = "the update is being taken back",
    };
    return descriptions[phase];
}

static void
print_outcome(const McaState *state, McaView view)
{
    const char *name = get_state_name(state, view);
    guint problems = state->findings->problems->len;
    guint changes = state->changes->len;

    if (state->phase == MCA_PHASE_IDLE && problems > 0)
        printf("%s: %u problem%s.\n", name, problems, problems == 1 ? "" : "s");
    else if (state->phase == MCA_PHASE_WAIT && state->waiting_for != NULL)
        print_line("%s: %s for %s.", name, describe_phase(state->phase), state->waiting_for);
    else if (state->phase != MCA_PHASE_IDLE || view == MCA_VIEW_STATUS)
        printf("%s: %s.\n", name, describe_phase(state->phase));
    else if (changes == 0)
        printf("%s: nothing to change.\n", name);
    else
        printf("%s: %u change%s %s.\n", name, changes, changes == 1 ? "" : "s",
               view == MCA_VIEW_PLAN       ? "to make with --apply"
               : view == MCA_VIEW_ROLLBACK ? "to make"
                                           : "made");
}

void
mca_print_state(const McaState *state, McaView view, const McaSteps *steps, gboolean json)
{
    g_autoptr(GHashTable) diffs = collect_diffs(steps);

    if (json) {
        print_json(state, view, diffs);
        return;
    }

    if (state->desired.config != NULL || view == MCA_VIEW_STATUS)
        print_identity("Current:", &state->current);
    if (state->desired.config != NULL &&
        (state->phase != MCA_PHASE_IDLE || g_strcmp0(state->current.config, state->desired.config) != 0))
        print_identity("Desired:", &state->desired);
    /* After a failed apply, a list of changes would read as if they had been made. */
    if (state->changes->len > 0 && (view != MCA_VIEW_RESULT || mca_findings_ok(state->findings))) {
        print_changes(state, diffs);
        putchar('\n');
    }
    if (state->pull.image != NULL) {
        g_autofree char *amount = mca_meter_describe(state->pull.done_bytes, state->pull.total_bytes);
        print_line("Pulling %s: %s", state->pull.image, amount);
    }
    if (state->waiting_for != NULL && state->phase != MCA_PHASE_WAIT)
        print_line("%s for %s.", view == MCA_VIEW_PLAN ? "It would wait" : "Waiting", state->waiting_for);
    print_findings_to(view == MCA_VIEW_STATUS ? stdout : stderr, state->findings);
    print_outcome(state, view);
}
