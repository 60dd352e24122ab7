/* mcagent status. It needs only a file that anyone may read, and writes nothing. */
#include "daemon/cli/cli.h"
#include "daemon/cli/pool.h"
#include "daemon/cli/print.h"
#include "daemon/host/boot.h"
#include "daemon/host/other-daemon.h"
#include "daemon/host/state-dir.h"
#include "daemon/rollout/notes.h"

int
mca_command_status(const McaInvocation *invocation)
{
    if (invocation->source.pool != NULL && mca_source_is_cluster(&invocation->source))
        return mca_command_pool_status(invocation);

    McaDisk *disk = invocation->source.host->disk;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) state = mca_state_load(disk, &error);
    if (state == NULL)
        return mca_cli_fail(&invocation->flags, error);

    if (state->phase == MCA_PHASE_DRAIN && state->waiting_for == NULL)
        state->waiting_for = mca_notes_get_obstacle(disk);
    if (mca_state_dir_has(disk, MCA_FILE_PAUSED))
        mca_findings_warn(state->findings, "updates are paused until `mcagent resume`");
    if (!mca_other_daemon_check(disk, &error))
        mca_findings_warn(state->findings, "%s", error->message);
    mca_boot_check_fallback(invocation->source.host, state->findings);
    mca_print_state(state, MCA_VIEW_STATUS, NULL, invocation->flags.json);
    return MCA_EXIT_SUCCESS;
}
