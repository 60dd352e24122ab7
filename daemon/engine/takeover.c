/* Passes on a host that another daemon manages, or has managed since the last one. */
#include "daemon/engine/pass.h"
#include "daemon/host/other-daemon.h"
#include "policy/plan/installed.h"

/* An update that has reached its commit is finished all the same: half of one is worse than two writers. */
gboolean
mca_pass_check_alone(McaPass *pass)
{
    g_autoptr(GError) error = NULL;

    if (pass->options.occasion != MCA_OCCASION_UPDATE || pass->state->phase >= MCA_PHASE_COMMIT ||
        mca_other_daemon_check(pass->host->disk, &error))
        return TRUE;
    if (pass->options.supervised)
        mca_engine_make_way(pass->host);
    mca_pass_set_findings(pass, NULL, NULL);
    return mca_findings_add_error(pass->state->findings, error);
}

void
mca_pass_forget_if_overtaken(McaPass *pass)
{
    McaState *state = pass->state;
    if (pass->request != NULL || pass->options.occasion != MCA_OCCASION_UPDATE ||
        state->phase != MCA_PHASE_IDLE || state->current.config == NULL)
        return;

    g_autoptr(McaConfig) recorded = mca_installed_read(&pass->host->disk->tree, MCA_CURRENT_CONFIG, NULL);
    if (recorded == NULL || g_str_equal(recorded->name, state->current.config))
        return;
    mca_identity_set(&state->current, &(McaIdentity){0});
    mca_identity_set(&state->desired, &(McaIdentity){0});
    mca_pass_set_findings(pass, NULL, NULL);
}

void
mca_engine_make_way(McaHost *host)
{
    g_autoptr(GError) error = NULL;
    McaOs *os = host->os;

    if (os != NULL && os->class->withdraw_driver != NULL && !os->class->withdraw_driver(os, &error))
        g_warning("the agent stays the host's update driver: %s", error->message);
}
