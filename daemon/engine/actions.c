/* The reloads and restarts of an update, or of its way back; and the policy that chooses them. */
#include "common/paths.h"
#include "daemon/engine/pass.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/systemd.h"

#define MAX_TRIES 3

/* The restart of a unit that the agent's own depends on ends the pass, and the next would begin with it
 * again. */
gboolean
mca_pass_run_actions(McaPass *pass, GError **error)
{
    McaState *state = pass->state;

    if (pass->host->root != NULL || state->actions->len == 0)
        return TRUE;

    gboolean done = FALSE;
    if (state->action_tries++ < MAX_TRIES) {
        mca_pass_enter(pass, state->phase);
        done = mca_systemd_run_actions(state->actions, error);
    } else {
        mca_fail(
            error, MCA_ERROR_SERVICE_ACTION_FAILED,
            "the agent was stopped %d times during the reloads and restarts; take the one that stops it out "
            "of the node disruption policy",
            MAX_TRIES);
    }
    state->action_tries = 0;
    return done;
}

void
mca_pass_keep_policy(McaPass *pass, const McaRequest *request)
{
    McaDisk *disk = pass->host->disk;
    const McaNodePolicy *policy = request != NULL && request->target != NULL ? request->target->policy : NULL;
    if (policy == NULL || policy->doubt != NULL || pass->lock < 0)
        return;

    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) kept = NULL;
    g_autoptr(GBytes) wanted =
        policy->manifest != NULL ? mca_json_dump(policy->manifest, JSON_COMPACT | JSON_SORT_KEYS) : NULL;

    mca_state_dir_read(disk, MCA_FILE_POLICY, &kept, NULL);
    if (wanted == NULL && kept != NULL)
        mca_state_dir_remove(disk, MCA_FILE_POLICY, &error);
    else if (wanted != NULL && (kept == NULL || !g_bytes_equal(kept, wanted)))
        mca_state_dir_write(disk, MCA_FILE_POLICY, wanted, 0644, &error);
    if (error != NULL)
        g_warning("a rollback would go by an older node disruption policy: %s", error->message);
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

static void
set_policy(McaTarget *target, McaNodePolicy *policy)
{
    if (target == NULL)
        return;
    mca_node_policy_unref(target->policy);
    target->policy = mca_node_policy_ref(policy);
}

void
mca_request_set_policy(McaRequest *request, McaNodePolicy *policy)
{
    set_policy(request->target, policy);
    set_policy(request->sound_part, policy);
}
