#include "daemon/host/transaction.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/host/inode-writer.h"
#include "daemon/host/labels.h"
#include "daemon/host/shadow.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* syncfs() is faster for many files, but also waits for whatever the workloads have written. Each
 * file holds a descriptor until its flush, and a process usually has 1,024. */
#define MAX_STEPS_FLUSHED_SINGLY 512

typedef struct {
    McaDisk *disk;
    gboolean undoing;
    gboolean singly;
    GHashTable *by_path;     /* to McaStep */
    GHashTable *directories; /* the paths of those that need a flush */
    GArray *written;         /* descriptors that wait for fsync() */
} Transaction;

/* A stage does its part of @step, whose path is @name in @parent, and sets errno on failure. */
typedef gboolean (*Stage)(Transaction *transaction, const McaStep *step, int parent, const char *name);
typedef gboolean (*Filter)(const Transaction *transaction, const McaStep *step);

static gboolean
is_directory(const McaInode *inode)
{
    return inode->type == MCA_INODE_DIRECTORY;
}

/* rename() cannot put a file over a directory, nor mkdir() the reverse. Such a path, and all below it, goes
 * early. */
static gboolean
is_in_the_way(const Transaction *transaction, const McaStep *step)
{
    if (step->before->type == MCA_INODE_ABSENT)
        return FALSE;
    if (step->after->type != MCA_INODE_ABSENT)
        return is_directory(step->before) != is_directory(step->after);

    g_autofree char *parent = g_path_get_dirname(step->path);
    const McaStep *above = g_hash_table_lookup(transaction->by_path, parent);
    return above != NULL && is_in_the_way(transaction, above);
}

static gboolean
goes_late(const Transaction *transaction, const McaStep *step)
{
    return step->after->type == MCA_INODE_ABSENT && !is_in_the_way(transaction, step);
}

static gboolean
is_prepared_first(const Transaction *transaction, const McaStep *step)
{
    return step->after->type != MCA_INODE_ABSENT && step->after->type != MCA_INODE_HARDLINK;
}

static gboolean
is_hard_link(const Transaction *transaction, const McaStep *step)
{
    return step->after->type == MCA_INODE_HARDLINK;
}

static gboolean
is_renamed(const Transaction *transaction, const McaStep *step)
{
    return step->after->type != MCA_INODE_ABSENT && !is_directory(step->after);
}

static gboolean
remove_path(Transaction *transaction, const McaStep *step, int parent, const char *name)
{
    if (unlinkat(parent, name, is_directory(step->before) ? AT_REMOVEDIR : 0) == 0 || errno == ENOENT)
        return TRUE;
    /* A directory that has gained someone else's files stays, unless the old file needs its place back. */
    return errno == ENOTEMPTY && (step->after->type == MCA_INODE_ABSENT ||
                                  (transaction->undoing && mca_inode_clear_at(parent, name)));
}

static McaInode *
label(const Transaction *transaction, const McaStep *step)
{
    return transaction->undoing && mca_inode_has_label(step->after)
               ? mca_inode_ref(step->after)
               : mca_labels_attach(transaction->disk, step->path, step->after);
}

static gboolean
prepare_path(Transaction *transaction, const McaStep *step, int parent, const char *name)
{
    g_autoptr(McaInode) inode = label(transaction, step);

    if (is_directory(inode)) {
        g_hash_table_add(transaction->directories, g_strdup(step->path));
        return is_directory(step->before) ? mca_inode_restate_directory_at(parent, name, step->before, inode)
                                          : mca_inode_make_directory_at(parent, name, inode);
    }

    g_autofree char *temporary = mca_temporary_name(name);
    g_auto(McaFd) fd = -1;
    if (!mca_inode_create_at(parent, temporary, inode, transaction->singly, &fd))
        return FALSE;
    if (fd >= 0 && transaction->singly) {
        g_array_append_val(transaction->written, fd);
        mca_fd_steal(&fd);
    }
    return TRUE;
}

static gboolean
prepare_hard_link(Transaction *transaction, const McaStep *step, int parent, const char *name)
{
    const char *target_name;
    g_auto(McaFd) target_parent = mca_disk_open_parent(transaction->disk, step->after->target, &target_name);
    g_autofree char *temporary = mca_temporary_name(name);
    g_autofree char *new_target = mca_temporary_name(target_name);
    gboolean target_is_new = g_hash_table_contains(transaction->by_path, step->after->target);

    return target_parent >= 0 && mca_inode_clear_at(parent, temporary) &&
           linkat(target_parent, target_is_new ? new_target : target_name, parent, temporary, 0) == 0;
}

static gboolean
rename_path(Transaction *transaction, const McaStep *step, int parent, const char *name)
{
    g_autofree char *temporary = mca_temporary_name(name);
    return renameat(parent, temporary, parent, name) == 0;
}

/* What was written beside a new policy has the old one's labels. */
static gboolean
relabel_path(Transaction *transaction, const McaStep *step, int parent, const char *name)
{
    g_autoptr(McaInode) inode = label(transaction, step);
    g_auto(McaFd) fd = openat(parent, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;

    if (fd < 0 || fstat(fd, &info) < 0)
        return FALSE;
    /* Anything with another owner is not what we wrote. */
    return info.st_uid != inode->uid || mca_inode_write_xattrs(fd, inode);
}

/* A user who has moved a directory of theirs away has taken what was in it along. */
static gboolean
has_left_with_user(const Transaction *transaction, const McaStep *step)
{
    guint32 user;
    int cause = errno;
    gboolean left = transaction->undoing && mca_disk_errno_is_absent() &&
                    mca_tree_find_controller(&transaction->disk->tree, step->path, &user);
    errno = cause;
    return left;
}

/* Removals run backwards, which puts children before their parents. */
static gboolean
run_stage(Transaction *transaction, const GPtrArray *steps, Filter filter, Stage stage, GError **error)
{
    gboolean removing = stage == remove_path;

    for (guint i = 0; i < steps->len; i++) {
        const McaStep *step = steps->pdata[removing ? steps->len - 1 - i : i];
        if (!filter(transaction, step))
            continue;

        const char *name;
        g_auto(McaFd) parent = mca_disk_open_parent(transaction->disk, step->path, &name);
        if (parent < 0 && has_left_with_user(transaction, step))
            continue;
        if (parent < 0 || !stage(transaction, step, parent, name))
            return mca_fail_errno(error, "%s %s", removing ? "removing" : "writing", step->path);
        g_hash_table_add(transaction->directories, g_path_get_dirname(step->path));
    }
    return TRUE;
}

static gboolean
flush_directories(Transaction *transaction, GError **error)
{
    g_autoptr(GHashTable) synced = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(transaction->directories);

    MCA_FOREACH (const char, path, paths) {
        g_auto(McaFd) fd = mca_disk_open_directory(transaction->disk, path);
        struct stat info;
        if (fd < 0 && mca_disk_errno_is_absent())
            continue;
        if (fd < 0 || fstat(fd, &info) < 0)
            return mca_fail_errno(error, "opening %s", path);

        guint64 device = info.st_dev;
        if (transaction->singly
                ? fsync(fd) < 0
                : g_hash_table_add(synced, g_memdup2(&device, sizeof device)) && syncfs(fd) < 0)
            return mca_fail_errno(error, "flushing %s", path);
    }
    return TRUE;
}

static gboolean
flush_data(Transaction *transaction, GError **error)
{
    if (!transaction->singly)
        return flush_directories(transaction, error);

    for (guint i = 0; i < transaction->written->len; i++)
        if (fsync(g_array_index(transaction->written, int, i)) < 0)
            return mca_fail_errno(error, "flushing the new files");
    return TRUE;
}

static void
close_element(gpointer fd)
{
    mca_fd_close(*(int *)fd);
}

static gboolean
follow_new_policy(Transaction *transaction, const GPtrArray *steps, GError **error)
{
    MCA_FOREACH (const McaStep, step, steps) {
        if (!mca_path_is_within(step->path, MCA_POLICY_DIR))
            continue;
        mca_labels_forget(transaction->disk);
        return run_stage(transaction, steps, is_prepared_first, relabel_path, error);
    }
    return TRUE;
}

static gboolean
run(McaDisk *disk, const McaSteps *steps, gboolean undoing, GError **error)
{
    g_autoptr(GHashTable) by_path = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GArray) written = g_array_new(FALSE, FALSE, sizeof(int));
    Transaction transaction = {disk,    undoing,     steps->paths->len <= MAX_STEPS_FLUSHED_SINGLY,
                               by_path, directories, written};

    g_array_set_clear_func(written, close_element);
    MCA_FOREACH (McaStep, step, steps->paths)
        g_hash_table_insert(by_path, step->path, step);

    return run_stage(&transaction, steps->paths, is_in_the_way, remove_path, error) &&
           run_stage(&transaction, steps->paths, is_prepared_first, prepare_path, error) &&
           run_stage(&transaction, steps->paths, is_hard_link, prepare_hard_link, error) &&
           flush_data(&transaction, error) &&
           run_stage(&transaction, steps->paths, is_renamed, rename_path, error) &&
           run_stage(&transaction, steps->paths, goes_late, remove_path, error) &&
           follow_new_policy(&transaction, steps->paths, error) && flush_directories(&transaction, error) &&
           mca_shadow_apply(disk, steps->passwords, error);
}

gboolean
mca_transaction_run(McaDisk *disk, const McaSteps *steps, GError **error)
{
    return run(disk, steps, FALSE, error);
}

gboolean
mca_transaction_undo(McaDisk *disk, const McaSteps *steps, GError **error)
{
    return run(disk, steps, TRUE, error);
}

gboolean
mca_transaction_sweep(McaDisk *disk, const char *path, GError **error)
{
    const char *name;
    g_auto(McaFd) parent = mca_disk_open_parent(disk, path, &name);
    g_autofree char *temporary = mca_temporary_name(name);
    struct stat info;

    /* Looking first lets an undo pass over a read-only mount on which nothing was written. */
    if (parent >= 0 && fstatat(parent, temporary, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        mca_inode_clear_at(parent, temporary))
        return TRUE;
    return mca_disk_errno_is_absent() || mca_fail_errno(error, "removing the temporary file of %s", path);
}
