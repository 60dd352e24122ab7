#include "daemon/rollout/notes.h"

#include "common/text.h"
#include "daemon/engine/state.h"
#include "daemon/host/state-dir.h"

#include <string.h>

#define RETRY_MARK_FILE "pool-retry"

static char *
read_note(McaDisk *disk, const char *name)
{
    g_autoptr(GBytes) bytes = NULL;
    return mca_state_dir_read(disk, name, &bytes, NULL) && bytes != NULL ? mca_text_from_bytes(bytes) : NULL;
}

static gboolean
write_note(McaDisk *disk, const char *name, const char *text, GError **error)
{
    g_autoptr(GBytes) bytes = text != NULL ? g_bytes_new(text, strlen(text)) : NULL;
    return bytes != NULL ? mca_state_dir_write(disk, name, bytes, 0644, error)
                         : mca_state_dir_remove(disk, name, error);
}

gboolean
mca_notes_take_retry(McaDisk *disk, const char *mark, GError **error)
{
    g_autofree char *taken = read_note(disk, RETRY_MARK_FILE);
    if (mark == NULL || g_strcmp0(taken, mark) == 0)
        return TRUE;

    g_autoptr(McaState) state = mca_state_load(disk, error);
    return state != NULL && (state->held_key == NULL || write_note(disk, MCA_FILE_RETRY, "", error)) &&
           write_note(disk, RETRY_MARK_FILE, mark, error);
}

void
mca_notes_set_obstacle(McaDisk *disk, const char *obstacle)
{
    g_autoptr(GError) error = NULL;
    if (!write_note(disk, MCA_FILE_OBSTACLE, obstacle, &error))
        g_warning("`mcagent status` cannot say what the drain waits for: %s", error->message);
}

char *
mca_notes_get_obstacle(McaDisk *disk)
{
    g_autofree char *obstacle = read_note(disk, MCA_FILE_OBSTACLE);
    return obstacle != NULL ? mca_text_printable(obstacle) : NULL;
}
