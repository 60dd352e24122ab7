/* The reloads and restarts of an update, or of its way back. */
#include "daemon/engine/pass.h"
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
