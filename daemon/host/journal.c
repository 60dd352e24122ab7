#include "daemon/host/journal.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/transaction.h"

/* One GVariant: the format's name; each path with type, mode, uid, gid, contents or target, and xattrs; each
 * user with their hash. */
#define FORMAT_NAME "mcagent journal 1"
#define PATH_TYPE "(suuuuaya(ayay))"
#define JOURNAL_TYPE "(sa" PATH_TYPE "a(ayay))"

static GVariant *
encode_path(const McaStep *step)
{
    const McaInode *inode = step->before;
    GVariant *data = inode->contents != NULL
                         ? g_variant_new_from_bytes(G_VARIANT_TYPE_BYTESTRING, inode->contents, TRUE)
                         : g_variant_new_bytestring(inode->target != NULL ? inode->target : "");
    GVariant *xattrs =
        inode->xattrs != NULL ? inode->xattrs : g_variant_new_array(G_VARIANT_TYPE("(ayay)"), NULL, 0);
    return g_variant_new("(suuuu@ay@a(ayay))", step->path, inode->type, inode->mode, inode->uid, inode->gid,
                         data, xattrs);
}

static GBytes *
encode(const McaSteps *steps)
{
    g_auto(GVariantBuilder) paths = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a" PATH_TYPE));
    g_auto(GVariantBuilder) passwords = G_VARIANT_BUILDER_INIT(G_VARIANT_TYPE("a(ayay)"));

    MCA_FOREACH (const McaStep, step, steps->paths)
        g_variant_builder_add_value(&paths, encode_path(step));
    /* No line is no bytes; an empty hash still has its NUL. */
    MCA_FOREACH (const McaPasswordStep, step, steps->passwords)
        g_variant_builder_add(&passwords, "(^ay@ay)", step->user,
                              step->before != NULL ? g_variant_new_bytestring(step->before)
                                                   : g_variant_new_array(G_VARIANT_TYPE_BYTE, NULL, 0));

    g_autoptr(GVariant) journal =
        g_variant_ref_sink(g_variant_new(JOURNAL_TYPE, FORMAT_NAME, &paths, &passwords));
    return g_variant_get_data_as_bytes(journal);
}

gboolean
mca_journal_commit(McaDisk *disk, const McaSteps *steps, GError **error)
{
    g_autoptr(GBytes) journal = encode(steps);
    return mca_state_dir_write(disk, MCA_FILE_JOURNAL, journal, 0600, error) &&
           mca_transaction_run(disk, steps, error);
}

static gboolean
fail_damaged(GError **error)
{
    return mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                    MCA_STATE_DIR "/" MCA_FILE_JOURNAL
                                  " is damaged or from a newer release, so the last update "
                                  "cannot be undone; remove it, and apply a config again");
}

/* A file that cannot be read, as one that a user has made huge, is simply written again. */
static gboolean
is_as_before(McaDisk *disk, const char *path, const McaInode *found, const McaInode *before)
{
    if (found->type != MCA_INODE_FILE || before->type != MCA_INODE_FILE)
        return mca_inode_equal(found, before);
    if (found->size != g_bytes_get_size(before->contents))
        return FALSE;

    g_autoptr(McaInode) file = mca_tree_lookup(&disk->tree, path, MCA_LOOKUP_CONTENTS, NULL);
    return file != NULL && mca_inode_equal(file, before);
}

/* Adds the step that takes one path from what it is now to what the journal holds. */
static gboolean
add_path_step(McaDisk *disk, McaSteps *steps, GVariant *entry, McaUndoScope scope, GError **error)
{
    g_autoptr(McaInode) inode = mca_inode_new_absent();
    g_autoptr(GVariant) data = NULL;
    const char *path;
    guint32 type;

    g_variant_get(entry, "(&suuuu@ay@a(ayay))", &path, &type, &inode->mode, &inode->uid, &inode->gid, &data,
                  &inode->xattrs);
    if (!mca_path_is_clean(path) || type > MCA_INODE_SYMLINK)
        return fail_damaged(error);
    if (scope == MCA_UNDO_VAR && !mca_path_is_within(path, "/var"))
        return TRUE;

    inode->type = type;
    if (type == MCA_INODE_FILE)
        inode->contents = g_variant_get_data_as_bytes(data);
    else if (type == MCA_INODE_SYMLINK)
        inode->target = g_variant_dup_bytestring(data, NULL);

    g_autoptr(McaInode) found = mca_tree_lookup(&disk->tree, path, MCA_LOOKUP_METADATA, error);
    if (found == NULL || !mca_transaction_sweep(disk, path, error))
        return FALSE;
    if (!is_as_before(disk, path, found, inode))
        mca_steps_add_path(steps, path, found, inode);
    return TRUE;
}

static McaSteps *
decode(McaDisk *disk, GBytes *bytes, McaUndoScope scope, GError **error)
{
    g_autoptr(GVariant) journal =
        g_variant_ref_sink(g_variant_new_from_bytes(G_VARIANT_TYPE(JOURNAL_TYPE), bytes, FALSE));
    g_autoptr(GVariant) paths = NULL;
    g_autoptr(GVariant) passwords = NULL;
    const char *format;

    if (!g_variant_is_normal_form(journal))
        return mca_null(fail_damaged(error));
    g_variant_get(journal, "(&s@a" PATH_TYPE "@a(ayay))", &format, &paths, &passwords);
    if (!g_str_equal(format, FORMAT_NAME))
        return mca_null(fail_damaged(error));

    g_autoptr(McaSteps) steps = mca_steps_new();
    for (gsize i = 0; i < g_variant_n_children(paths); i++) {
        g_autoptr(GVariant) entry = g_variant_get_child_value(paths, i);
        if (!add_path_step(disk, steps, entry, scope, error))
            return NULL;
    }
    for (gsize i = 0; scope == MCA_UNDO_ALL && i < g_variant_n_children(passwords); i++) {
        g_autoptr(GVariant) hash = NULL;
        const char *user;
        if (!mca_transaction_sweep(disk, MCA_SHADOW, error))
            return NULL;
        g_variant_get_child(passwords, i, "(^&ay@ay)", &user, &hash);
        mca_steps_add_password(steps, user, NULL,
                               g_variant_get_size(hash) > 0 ? g_variant_get_bytestring(hash) : NULL);
    }
    return g_steal_pointer(&steps);
}

gboolean
mca_journal_undo(McaDisk *disk, McaUndoScope scope, GError **error)
{
    g_autoptr(GBytes) journal = NULL;
    if (!mca_state_dir_read(disk, MCA_FILE_JOURNAL, &journal, error))
        return FALSE;
    if (journal == NULL)
        return TRUE;

    g_autoptr(McaSteps) steps = decode(disk, journal, scope, error);
    if (steps == NULL || !mca_transaction_undo(disk, steps, error))
        return mca_prefix_error(error, "undoing the update");
    return mca_journal_drop(disk, error);
}

gboolean
mca_journal_drop(McaDisk *disk, GError **error)
{
    return mca_state_dir_remove(disk, MCA_FILE_JOURNAL, error);
}
