#include "daemon/cli/print.h"

#include "common/collections.h"
#include "daemon/cli/diff.h"

#define LABEL_COLUMNS 9
#define DIFF_INDENT "      "

static const McaStyle verb_styles[] = {[MCA_VERB_ADD] = MCA_STYLE_GOOD,
                                       [MCA_VERB_CHANGE] = MCA_STYLE_NOTABLE,
                                       [MCA_VERB_REMOVE] = MCA_STYLE_BAD};

void
mca_print_findings_to(FILE *stream, const McaFindings *findings)
{
    (void)fflush(stdout);
    MCA_FOREACH (const char, warning, findings->warnings) {
        mca_style_write(stream, MCA_STYLE_NOTABLE, "warning:");
        (void)fprintf(stream, " %s\n", warning);
    }
    MCA_FOREACH (const GError, problem, findings->problems) {
        mca_style_write(stream, MCA_STYLE_BAD, "error:");
        (void)fprintf(stream, " %s [%s]\n", problem->message, mca_error_name(problem));
    }
}

void
mca_print_findings(const McaFindings *findings)
{
    mca_print_findings_to(stderr, findings);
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
    return view <= MCA_VIEW_PREVIEW && mca_findings_ok(state->findings) && state->changes->len > 0
               ? "Pending"
               : mca_state_get_name(state);
}

void
mca_print_json(const json_t *json)
{
    json_dumpf(json, stdout, JSON_INDENT(2));
    putchar('\n');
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
    mca_print_json(report);
}

void
mca_print_field(const char *label, const char *value)
{
    mca_style_line(stdout, MCA_STYLE_PLAIN, "", "%-*s%s", LABEL_COLUMNS, label, value);
}

void
mca_print_identity(const char *label, const McaIdentity *identity)
{
    mca_print_field(label, identity->config != NULL ? identity->config : "no config");
    if (identity->stream != NULL)
        mca_style_line(stdout, MCA_STYLE_PLAIN, "", "%*sstream %s", LABEL_COLUMNS, "", identity->stream);
    if (identity->image != NULL)
        mca_style_line(stdout, MCA_STYLE_PLAIN, "", "%*simage %s", LABEL_COLUMNS, "", identity->image);
}

void
mca_print_identities(const McaState *state)
{
    mca_print_identity("Current:", &state->current);
    if (state->desired.config != NULL &&
        (state->phase != MCA_PHASE_IDLE || g_strcmp0(state->current.config, state->desired.config) != 0))
        mca_print_identity("Desired:", &state->desired);
}

void
mca_print_actions(const GPtrArray *actions)
{
    putchar('\n');
    mca_style_line(stdout, MCA_STYLE_BOLD, "Disruption:", "%s", actions->len == 0 ? " none" : "");
    MCA_FOREACH (const McaAction, action, actions) {
        g_autofree char *lead = g_strconcat("  ", mca_action_names[action->type], NULL);
        g_autofree char *service = g_strjoin(" ", "", action->service, NULL);
        g_autofree char *rule = action->rule == NULL ? g_strdup("no rule; the default")
                                                     : g_strconcat(action->by_default ? "default " : "",
                                                                   "rule: ", action->rule, NULL);
        gboolean outage = action->type == MCA_ACTION_DRAIN || action->type == MCA_ACTION_REBOOT;
        mca_style_line(stdout, outage ? MCA_STYLE_BAD : MCA_STYLE_NOTABLE, lead, "%s, because of %s (%s)",
                       service, action->cause, rule);
    }
}

static void
print_change(const McaChange *change)
{
    static const char *const marks[] = {
        [MCA_VERB_ADD] = "  +", [MCA_VERB_CHANGE] = "  ~", [MCA_VERB_REMOVE] = "  -"};
    g_autofree char *detail =
        change->detail != NULL ? g_strdup_printf(" (%s)", change->detail) : g_strdup("");

    mca_style_line(stdout, verb_styles[change->verb], marks[change->verb], " %s %s%s",
                   mca_kind_names[change->kind], change->name, detail);
}

void
mca_print_changes(const GPtrArray *changes, guint count, guint limit)
{
    guint shown = MIN(changes->len, limit);

    for (guint i = 0; i < shown; i++)
        print_change(changes->pdata[i]);
    if (count > shown)
        printf("  and %u more\n", count - shown);
}

static void
print_diff(const char *diff)
{
    g_auto(GStrv) lines = g_strsplit(diff, "\n", -1);

    for (GStrv line = lines; *line != NULL && line[1] != NULL; line++) {
        McaStyle style = **line == '+' ? MCA_STYLE_GOOD : **line == '-' ? MCA_STYLE_BAD : MCA_STYLE_PLAIN;
        printf(DIFF_INDENT);
        mca_style_write(stdout, style, *line);
        putchar('\n');
    }
}

static void
print_plan(const McaState *state, McaView view, GHashTable *diffs)
{
    guint counts[G_N_ELEMENTS(verb_styles)] = {0};

    putchar('\n');
    MCA_FOREACH (const McaChange, change, state->changes) {
        const char *diff = g_hash_table_lookup(diffs, change);
        counts[change->verb]++;
        print_change(change);
        if (diff != NULL)
            print_diff(diff);
    }
    mca_print_actions(state->actions);
    putchar('\n');
    if (view != MCA_VIEW_RESULT)
        mca_style_line(stdout, MCA_STYLE_BOLD, "Plan:", " %u to add, %u to change, %u to remove.",
                       counts[MCA_VERB_ADD], counts[MCA_VERB_CHANGE], counts[MCA_VERB_REMOVE]);
}

char *
mca_print_describe_phase(const McaState *state)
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

    if (state->phase == MCA_PHASE_WAIT && state->waiting_for != NULL)
        return g_strdup_printf("%s for %s", descriptions[state->phase], state->waiting_for);
    return g_strdup(descriptions[state->phase]);
}

McaStyle
mca_print_choose_style(const McaState *state)
{
    if (!mca_findings_ok(state->findings))
        return MCA_STYLE_BAD;
    return g_str_equal(mca_state_get_name(state), "Done") ? MCA_STYLE_GOOD : MCA_STYLE_NOTABLE;
}

static char *
describe_outcome(const McaState *state, McaView view)
{
    static const char *const endings[] = {
        [MCA_VIEW_PLAN] = "to make with --apply", [MCA_VIEW_PREVIEW] = "to make", [MCA_VIEW_RESULT] = "made"};
    guint problems = state->findings->problems->len;
    guint changes = state->changes->len;

    if (state->phase != MCA_PHASE_IDLE)
        return mca_print_describe_phase(state);
    if (problems > 0)
        return g_strdup_printf("%u problem%s", problems, problems == 1 ? "" : "s");
    if (changes == 0)
        return g_strdup("nothing to change");
    return g_strdup_printf("%u change%s %s", changes, changes == 1 ? "" : "s", endings[view]);
}

void
mca_print_state(const McaState *state, McaView view, const McaSteps *steps, gboolean json)
{
    g_autoptr(GHashTable) diffs = collect_diffs(steps);

    if (json) {
        print_json(state, view, diffs);
        return;
    }

    if (state->desired.config != NULL)
        mca_print_identities(state);
    /* After a failed apply, a list of changes would read as if they had been made. */
    if (state->changes->len > 0 && (view != MCA_VIEW_RESULT || mca_findings_ok(state->findings)))
        print_plan(state, view, diffs);
    if (state->waiting_for != NULL && state->phase != MCA_PHASE_WAIT)
        mca_style_line(stdout, MCA_STYLE_PLAIN, view == MCA_VIEW_RESULT ? "Waiting" : "It would wait",
                       " for %s.", state->waiting_for);
    mca_print_findings(state->findings);

    const char *name = get_state_name(state, view);
    g_autofree char *outcome = describe_outcome(state, view);
    mca_style_line(stdout, g_str_equal(name, "Pending") ? MCA_STYLE_NOTABLE : mca_print_choose_style(state),
                   name, ": %s.", outcome);
}
