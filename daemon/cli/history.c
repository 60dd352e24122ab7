/* mcagent history. */
#include "daemon/engine/history.h"
#include "common/collections.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "daemon/engine/encoding.h"

static const char *
describe_cause(McaCause cause)
{
    static const char *const descriptions[] = {
        [MCA_CAUSE_UNKNOWN] = "not recorded",
        [MCA_CAUSE_CONFIG] = "the source wanted another config",
        [MCA_CAUSE_TAG] = "an image's tag had moved",
        [MCA_CAUSE_DRIFT] = "the host had drifted from its config",
        [MCA_CAUSE_FORCE] = "the force file",
        [MCA_CAUSE_RETRY] = "`mcagent retry`",
        [MCA_CAUSE_ROLLBACK] = "`mcagent rollback`",
    };
    return descriptions[cause];
}

static void
print_side(const char *label, const McaUpdateSide *side, const McaUpdateSide *other)
{
    gboolean new_os = g_strcmp0(side->image, other->image) != 0;
    mca_print_identity(
        label, &(McaIdentity){side->config, new_os ? side->image : NULL, new_os ? side->stream : NULL});
}

static void
print_cost(const McaUpdateRecord *record)
{
    g_autoptr(GString) cost = g_string_new(NULL);

    for (guint type = 0; mca_action_names[type] != NULL; type++)
        if ((record->disruption & 1U << type) != 0)
            g_string_append_printf(cost, "%s%s", cost->len > 0 ? ", " : "", mca_action_names[type]);
    if (record->reboots > 1)
        g_string_append_printf(cost, " (%u reboots)", record->reboots);
    if (cost->len > 0 && (record->result == MCA_RESULT_VERIFIED || record->result == MCA_RESULT_ROLLED_BACK))
        mca_print_field("Cost:", cost->str);
}

static void
print_record(const McaUpdateRecord *record)
{
    static const McaStyle styles[] = {[MCA_RESULT_UNKNOWN] = MCA_STYLE_BOLD,
                                      [MCA_RESULT_VERIFIED] = MCA_STYLE_GOOD,
                                      [MCA_RESULT_ROLLED_BACK] = MCA_STYLE_BAD,
                                      [MCA_RESULT_FAILED] = MCA_STYLE_BAD,
                                      [MCA_RESULT_SUPERSEDED] = MCA_STYLE_NOTABLE};
    g_autofree char *when = mca_style_format_time(record->ended);
    g_autofree char *outcome = mca_update_record_describe(record);

    printf("%s: ", when);
    mca_style_write(stdout, styles[record->result], outcome);
    putchar('\n');
    mca_print_field("Cause:", describe_cause(record->cause));
    if (record->revision != NULL) {
        g_autofree char *revision = g_strconcat("revision ", record->revision, NULL);
        mca_print_field("Source:", revision);
    }
    print_side("From:", &record->from, &record->to);
    print_side("To:", &record->to, &record->from);
    print_cost(record);
    mca_print_changes(record->changes, record->change_count, G_MAXUINT);
    mca_print_findings_to(stdout, record->findings);
}

static void
print_json(const GPtrArray *records, const McaFindings *findings)
{
    json_t *updates = json_array();

    MCA_FOREACH (const McaUpdateRecord, record, records)
        json_array_append_new(updates, mca_update_record_to_json(record));

    g_autoptr(json_t) report =
        json_pack("{s:o, s:o}", "updates", updates, "warnings", mca_encode_warnings(findings));
    mca_print_json(report);
}

int
mca_command_history(const McaInvocation *invocation)
{
    McaDisk *disk = invocation->source.host->disk;
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(GError) error = NULL;

    /* The history is most wanted on a host whose state is broken. */
    g_autoptr(McaState) state = mca_state_load(disk, &error);
    if (state == NULL)
        mca_findings_warn(findings, "the last update may be missing: %s", error->message);
    g_autoptr(GPtrArray) records = mca_history_load(disk, state, findings);

    if (invocation->flags.json) {
        print_json(records, findings);
        return MCA_EXIT_SUCCESS;
    }
    for (guint i = 0; i < records->len; i++) {
        if (i > 0)
            putchar('\n');
        print_record(records->pdata[i]);
    }
    if (records->len == 0)
        puts("No update has been recorded.");
    mca_print_findings(findings);
    return MCA_EXIT_SUCCESS;
}
