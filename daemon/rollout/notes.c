#include "daemon/rollout/notes.h"

#include "common/text.h"
#include "daemon/engine/state.h"
#include "daemon/host/state-dir.h"

#define RETRY_MARK_FILE "pool-retry"

static gboolean
is_new(McaDisk *disk, const char *mark)
{
    g_autofree char *taken = mca_state_dir_read_note(disk, RETRY_MARK_FILE);
    return mark != NULL && g_strcmp0(taken, mark) != 0;
}

gboolean
mca_notes_take_retry(McaDisk *disk, const char *mark, GError **error)
{
    if (!is_new(disk, mark))
        return TRUE;

    g_autoptr(McaState) state = mca_state_load(disk, error);
    return state != NULL &&
           (state->held_key == NULL || mca_state_dir_write_note(disk, MCA_FILE_RETRY, "", error)) &&
           mca_state_dir_write_note(disk, RETRY_MARK_FILE, mark, error);
}

gboolean
mca_notes_await_retry(McaDisk *disk, const char *mark)
{
    return is_new(disk, mark) || mca_state_dir_has(disk, MCA_FILE_RETRY);
}

void
mca_notes_set_obstacle(McaDisk *disk, const char *obstacle)
{
    g_autoptr(GError) error = NULL;
    if (!mca_state_dir_write_note(disk, MCA_FILE_OBSTACLE, obstacle, &error))
        g_warning("`mcagent status` cannot say what the drain waits for: %s", error->message);
}

char *
mca_notes_get_obstacle(McaDisk *disk)
{
    g_autofree char *obstacle = mca_state_dir_read_note(disk, MCA_FILE_OBSTACLE);
    return obstacle != NULL ? mca_text_printable(obstacle) : NULL;
}
