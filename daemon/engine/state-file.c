/* The state on disk. */
#include "common/paths.h"
#include "daemon/engine/state.h"
#include "daemon/host/labels.h"
#include "daemon/host/state-dir.h"

#include <fcntl.h>
#include <unistd.h>

/* A file that still names its format is not damaged but a newer release's, and must be left to that. */
static gboolean
is_from_another_release(GBytes *bytes)
{
    g_autoptr(json_t) json = mca_json_load(bytes, NULL);
    return json_is_integer(json_object_get(json, "format"));
}

static McaState *
load_spare(McaDisk *disk)
{
    g_autoptr(GBytes) spare = NULL;
    McaState *state = mca_state_dir_read(disk, MCA_FILE_SPARE_STATE, &spare, NULL) && spare != NULL
                          ? mca_state_parse(spare, NULL)
                          : NULL;
    if (state == NULL)
        return NULL;

    state->recovered = TRUE;
    g_warning(MCA_STATE_DIR "/" MCA_FILE_STATE " is damaged, so its spare copy is used");
    return state;
}

McaState *
mca_state_load(McaDisk *disk, GError **error)
{
    g_autoptr(GBytes) stored = NULL;
    if (!mca_state_dir_read(disk, MCA_FILE_STATE, &stored, error))
        return NULL;
    if (stored == NULL)
        return mca_state_new();

    g_autoptr(GError) cause = NULL;
    McaState *state = mca_state_parse(stored, &cause);
    if (state == NULL && !is_from_another_release(stored))
        state = load_spare(disk);
    if (state == NULL)
        mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                 MCA_STATE_DIR "/" MCA_FILE_STATE ": %s; remove it to start from what is on the host",
                 cause->message);
    return state;
}

/* It is not flushed, since it serves only if a second fault has hit the file that was. But it must not stay
 * behind, so one that cannot be written is removed. */
static void
store_spare(McaDisk *disk, GBytes *bytes)
{
    g_autofree char *resolved = mca_tree_resolve(&disk->tree, MCA_STATE_DIR, MCA_RESOLVE_ALL, NULL);
    g_auto(McaFd) store = resolved != NULL ? mca_disk_open_directory(disk, resolved) : -1;
    if (store < 0)
        return;

    (void)unlinkat(store, MCA_FILE_SPARE_STATE, 0);
    g_auto(McaFd) fd = openat(store, MCA_FILE_SPARE_STATE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    g_autofree char *path = g_build_filename(resolved, MCA_FILE_SPARE_STATE, NULL);
    if (fd >= 0 && mca_labels_set(disk, path, fd))
        (void)mca_fd_write_all(fd, bytes);
}

gboolean
mca_state_store(McaDisk *disk, GBytes *bytes, GError **error)
{
    if (!mca_state_dir_write(disk, MCA_FILE_STATE, bytes, 0644, error))
        return FALSE;
    store_spare(disk, bytes);
    return TRUE;
}
