/* What a request has beside its target, and is needed when the source is not at hand. */
#include "common/paths.h"
#include "daemon/engine/pass.h"
#include "daemon/host/state-dir.h"
#include "policy/node/pinned-images.h"

/* With NULL for @wanted, the file goes. */
static void
keep(McaDisk *disk, const char *name, GBytes *wanted)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) kept = NULL;

    mca_state_dir_read(disk, name, &kept, NULL);
    if (wanted == NULL && kept != NULL)
        mca_state_dir_remove(disk, name, &error);
    else if (wanted != NULL && (kept == NULL || !g_bytes_equal(kept, wanted)))
        mca_state_dir_write(disk, name, wanted, 0644, &error);
    if (error != NULL)
        g_warning("%s; it stays out of date until the next pass", error->message);
}

void
mca_pass_keep_request(McaPass *pass, const McaRequest *request)
{
    McaDisk *disk = pass->host->disk;
    if (request == NULL || request->target == NULL || pass->lock < 0)
        return;

    const McaNodePolicy *policy = request->target->policy;
    g_autoptr(GBytes) rules =
        policy->manifest != NULL ? mca_json_dump(policy->manifest, JSON_COMPACT | JSON_SORT_KEYS) : NULL;
    if (policy->doubt == NULL)
        keep(disk, MCA_FILE_POLICY, rules);

    /* A host that has never had any gets no file, and the service then leaves CRI-O's drop-in alone. */
    if (request->pins != NULL && (request->pins->len > 0 || mca_state_dir_has(disk, MCA_FILE_PINS))) {
        g_autoptr(GBytes) pins = mca_pinned_sets_serialize(request->pins);
        keep(disk, MCA_FILE_PINS, pins);
    }
}

void
mca_request_recall_policy(McaRequest *request, McaHost *host)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(GBytes) kept = NULL;
    if (!mca_state_dir_read(host->disk, MCA_FILE_POLICY, &kept, NULL) || kept == NULL)
        return;

    g_autoptr(McaNodePolicy) policy = mca_node_policy_parse(kept, MCA_FILE_POLICY, findings);
    if (mca_findings_ok(findings))
        mca_request_set_policy(request, policy);
    else
        mca_findings_warn(request->findings, MCA_STATE_DIR
                          "/" MCA_FILE_POLICY " is damaged, so the default node disruption policy applies");
}
