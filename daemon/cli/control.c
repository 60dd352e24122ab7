/* mcagent pause, resume and retry. Each leaves a mark that the next pass reads, so none waits for the lock.
 */
#include "daemon/cli/cli.h"
#include "daemon/cli/pool.h"
#include "daemon/host/state-dir.h"

#include <stdio.h>

static int
set_mark(const McaInvocation *invocation, const char *name, gboolean present, const char *outcome)
{
    McaDisk *disk = invocation->source.host->disk;
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) empty = g_bytes_new(NULL, 0);

    if (present ? !mca_state_dir_write(disk, name, empty, 0644, &error)
                : !mca_state_dir_remove(disk, name, &error))
        return mca_cli_fail(&invocation->flags, error);
    puts(outcome);
    return MCA_EXIT_SUCCESS;
}

int
mca_command_pause(const McaInvocation *invocation)
{
    return set_mark(invocation, MCA_FILE_PAUSED, TRUE,
                    "Paused: updates are prepared, and then wait for `mcagent resume`.");
}

int
mca_command_resume(const McaInvocation *invocation)
{
    return set_mark(invocation, MCA_FILE_PAUSED, FALSE, "Updates go ahead.");
}

int
mca_command_retry(const McaInvocation *invocation)
{
    if (invocation->source.pool != NULL && mca_source_is_cluster(&invocation->source))
        return mca_command_pool_retry(invocation);

    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) state = mca_state_load(invocation->source.host->disk, &error);
    if (state == NULL)
        return mca_cli_fail(&invocation->flags, error);

    gboolean held = state->held_key != NULL;
    g_autofree char *outcome =
        g_strconcat(held ? "The next pass tries the held target again." : "No target is held.",
                    mca_source_is_self_rollout(&invocation->source)
                        ? " A halt of the pool stands until `mcagent retry --pool NAME`."
                        : NULL,
                    NULL);
    return set_mark(invocation, MCA_FILE_RETRY, held, outcome);
}
