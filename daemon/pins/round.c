#include "daemon/pins/round.h"

#include "common/collections.h"
#include "common/document/toml.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/update/ledger.h"
#include "daemon/host/other-daemon.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/systemd.h"
#include "daemon/host/transaction.h"
#include "daemon/pins/podman.h"
#include "policy/disruption/default-rules.h"
#include "policy/node/pinned-images.h"

#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#define NICENESS 10
/* A registry that is down would otherwise be waited for once for each image. */
#define MAX_FAILURES_IN_SET 3

static gboolean
is_managed(McaDisk *disk, const char *path)
{
    g_autoptr(McaInode) file = mca_tree_follow(&disk->tree, MCA_LEDGER, MCA_LOOKUP_CONTENTS, NULL);
    g_autoptr(McaLedger) ledger =
        file != NULL && file->contents != NULL ? mca_ledger_parse(file->contents, NULL) : NULL;
    return ledger != NULL && g_hash_table_contains(ledger->records, path);
}

static void
add_missing_parents(McaSteps *steps, McaDisk *disk, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autoptr(McaInode) found = mca_tree_lookup(&disk->tree, parent, MCA_LOOKUP_METADATA, NULL);
    if (found == NULL || found->type != MCA_INODE_ABSENT)
        return;

    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, geteuid(), getegid());
    add_missing_parents(steps, disk, parent);
    mca_steps_add_path(steps, parent, found, directory);
}

/* machine-config-daemon lays the same list out differently. */
static gboolean
says_the_same(GBytes *a, GBytes *b)
{
    g_autofree char *first_text = mca_text_from_bytes(a);
    g_autofree char *second_text = mca_text_from_bytes(b);
    g_autoptr(json_t) first = mca_toml_parse(first_text, NULL);
    g_autoptr(json_t) second = mca_toml_parse(second_text, NULL);
    return json_equal(first, second);
}

static gboolean
save_if_foreign(McaDisk *disk, const McaInode *found, GError **error)
{
    g_autofree char *text = mca_text_from_bytes(found->contents);
    if (found->type != MCA_INODE_FILE || g_str_has_prefix(text, MCA_PINS_HEADER))
        return TRUE;

    g_warning(MCA_PINS_DROP_IN " is not the agent's, and is moved to " MCA_STATE_DIR
                               "/" MCA_FILE_PINS_REPLACED "; pin images with a PinnedImageSet");
    return mca_state_dir_write(disk, MCA_FILE_PINS_REPLACED, found->contents, 0644, error);
}

/* The mark outlasts a kill between the write and the reload. */
static gboolean
write_drop_in(McaDisk *disk, GBytes *contents, GError **error)
{
    g_autofree char *path = mca_tree_resolve(&disk->tree, MCA_PINS_DROP_IN, MCA_RESOLVE_ALL, error);
    g_autoptr(McaInode) found =
        path != NULL ? mca_tree_lookup(&disk->tree, path, MCA_LOOKUP_CONTENTS, error) : NULL;
    if (found == NULL)
        return FALSE;
    if (contents != NULL ? says_the_same(found->contents, contents) : found->type != MCA_INODE_FILE)
        return TRUE;
    if (is_managed(disk, path))
        return contents == NULL ||
               mca_fail(error, MCA_ERROR_PATH_CONFLICT,
                        "the config writes " MCA_PINS_DROP_IN " too; take that file out of it");

    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    g_autoptr(McaSteps) steps = mca_steps_new();
    g_autoptr(McaInode) wanted =
        contents != NULL ? mca_inode_new_file(contents, 0644, geteuid(), getegid()) : mca_inode_new_absent();
    add_missing_parents(steps, disk, path);
    mca_steps_add_path(steps, path, found, wanted);
    return save_if_foreign(disk, found, error) &&
           mca_state_dir_write(disk, MCA_FILE_PINS_CHANGED, nothing, 0644, error) &&
           mca_transaction_run(disk, steps, error);
}

static gboolean
tell_crio(McaHost *host, const GPtrArray *sets, GError **error)
{
    g_autoptr(GBytes) contents = mca_pinned_sets_format_drop_in(sets);
    if (!write_drop_in(host->disk, contents, error))
        return FALSE;
    if (!mca_state_dir_has(host->disk, MCA_FILE_PINS_CHANGED))
        return TRUE;

    g_autoptr(GPtrArray) actions = mca_actions_new();
    mca_actions_add(actions, MCA_ACTION_RELOAD, MCA_CRIO_UNIT, "the pinned images");
    return (host->root != NULL || mca_systemd_run_actions(actions, error)) &&
           mca_state_dir_remove(host->disk, MCA_FILE_PINS_CHANGED, error);
}

static gboolean
check_room(const McaSource *source, GError **error)
{
    McaDisk *disk = source->host->disk;
    g_autofree char *storage =
        mca_tree_resolve(&disk->tree, MCA_CONTAINER_STORAGE "/layers", MCA_RESOLVE_ALL, error);
    if (storage == NULL)
        return FALSE;

    guint64 free_mib = mca_disk_measure(disk, storage).free_bytes / MCA_MIB;
    return free_mib >= source->settings->pin_reserve_mib ||
           mca_fail(error, MCA_ERROR_NO_SPACE,
                    MCA_CONTAINER_STORAGE
                    " has less than %u MiB free; make room there, or lower pin-reserve-mib",
                    source->settings->pin_reserve_mib);
}

/* The error is the first of them. */
static gboolean
pull_set(const McaSource *source, const McaPodman *podman, const McaPinnedSet *set, GError **error)
{
    guint failures = 0;

    for (GStrv image = set->images; *image != NULL && failures < MAX_FAILURES_IN_SET; image++) {
        GError **first = failures == 0 ? error : NULL;
        if (mca_podman_has(podman, *image))
            continue;
        if (check_room(source, first) && mca_podman_pull(podman, *image, first)) {
            g_message("pulled %s, which %s pins", *image, set->name);
        } else {
            mca_prefix_error(first, "pulling %s", *image);
            failures++;
        }
    }
    return failures == 0 &&
           (set->fault == NULL || mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "%s", set->fault));
}

static void
note_error(json_t *errors, const char *name, const GError *error)
{
    g_autofree char *message = mca_text_abridge(error->message, MCA_MAX_MESSAGE_BYTES);
    json_object_set_new(errors, name, json_string(message));
}

/* CRI-O is told first, or the kubelet might collect what has just been pulled. */
static gboolean
pin(const McaSource *source, const GPtrArray *sets, json_t *errors, GError **error)
{
    if (!mca_other_daemon_check(source->host->disk, error) || !tell_crio(source->host, sets, error))
        return FALSE;
    if (sets->len == 0)
        return TRUE;

    g_autoptr(McaPodman) podman = mca_podman_new(source->host, error);
    if (podman == NULL)
        return FALSE;
    MCA_FOREACH (const McaPinnedSet, set, sets) {
        g_autoptr(GError) failure = NULL;
        if (!pull_set(source, podman, set, &failure))
            note_error(errors, set->name, failure);
    }
    return TRUE;
}

int
mca_pin_round_main(const McaSource *source)
{
    (void)prctl(PR_SET_NAME, "mcagent");
    (void)setpriority(PRIO_PROCESS, 0, NICENESS);

    g_autoptr(GBytes) order = mca_fd_read_all(STDIN_FILENO, MCA_MAX_MANIFEST_BYTES);
    if (order == NULL || g_bytes_get_size(order) == 0) {
        g_warning("there is no list of images to pin; only the service starts this step");
        return EXIT_FAILURE;
    }

    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) sets = mca_pinned_sets_parse(order);
    g_autoptr(json_t) errors = json_object();
    if (!pin(source, sets, errors, &error))
        note_error(errors, "", error);

    g_autoptr(GBytes) answer = mca_json_dump(errors, JSON_COMPACT);
    return mca_fd_write_all(STDOUT_FILENO, answer) ? EXIT_SUCCESS : EXIT_FAILURE;
}
