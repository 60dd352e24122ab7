/* What was on the host before a config claimed it: putting it back, and keeping it safe. */
#include "common/collections.h"
#include "common/host/overlay.h"
#include "common/limits.h"
#include "common/paths.h"
#include "policy/plan/draft.h"
#include "policy/plan/installed.h"

static McaInode *
find_original(McaDraft *draft, const char *path, const McaRecord *record)
{
    if (record->original == MCA_ORIGINAL_DELETED)
        return mca_inode_new_absent();
    if (record->original == MCA_ORIGINAL_DIRECTORY)
        return mca_inode_new(MCA_INODE_DIRECTORY, record->mode, record->uid, record->gid);

    if (record->original == MCA_ORIGINAL_SAVED) {
        g_autofree char *saved_at =
            mca_draft_resolve(draft, &(McaClaimant){.where = "the agent's records"}, record->saved_at);
        g_autoptr(McaInode) copy = mca_draft_lookup(
            draft, draft->facts->tree, saved_at != NULL ? saved_at : record->saved_at, MCA_LOOKUP_CONTENTS);
        if (copy->type == MCA_INODE_FILE || copy->type == MCA_INODE_SYMLINK)
            return g_steal_pointer(&copy);
        mca_findings_warn(draft->findings, "the original of %s is missing from %s, so it cannot come back",
                          path, record->saved_at);
    }
    return mca_draft_get_default(draft, path);
}

/* Whether @path still leads where it did. If someone has removed a parent, or put a symlink in its place, the
 * record describes nothing. */
static gboolean
has_parent(McaDraft *draft, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path);
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->facts->tree, parent, MCA_LOOKUP_METADATA);
    return inode->type == MCA_INODE_DIRECTORY;
}

static gboolean
holds_files(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_METADATA);
    if (found->type != MCA_INODE_DIRECTORY)
        return FALSE;
    g_autoptr(GPtrArray) names = mca_draft_list(draft, path);
    return names->len > 0;
}

/* A config that came from the config server has that server's additions. The cluster's own config lacks them,
 * and yet the node needs them. */
static void
let_go_of_install_files(McaDraft *draft)
{
    static const char *const added[] = {MCA_INSTALL_COPY, MCA_SEED, MCA_BOOTSTRAP_KUBECONFIG};

    if (!g_hash_table_contains(draft->old->records, MCA_INSTALL_COPY))
        return;
    MCA_FOREACH (const McaEntry, entry, draft->target->config->entries)
        if (g_str_equal(entry->path, MCA_INSTALL_COPY))
            return;
    for (gsize i = 0; i < G_N_ELEMENTS(added); i++)
        g_hash_table_remove(draft->old->records, added[i]);
}

void
mca_draft_restore_originals(McaDraft *draft)
{
    let_go_of_install_files(draft);
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(draft->old->records);

    /* Children first, so that a directory is seen without them. One that holds someone else's files stays. */
    for (guint i = paths->len; i > 0; i--) {
        const char *path = paths->pdata[i - 1];
        g_autoptr(McaInode) original =
            find_original(draft, path, g_hash_table_lookup(draft->old->records, path));
        if (has_parent(draft, path) && (original->type == MCA_INODE_DIRECTORY || !holds_files(draft, path)))
            mca_overlay_set(draft->tree, path, original);
    }
}

/* Copies keep their mode, but not the directories that guarded them, so the whole store is closed. */
static void
store_copy(McaDraft *draft, const char *store, const char *path, McaInode *inode)
{
    g_autoptr(McaInode) closed = mca_draft_new_directory(draft, 0700);
    mca_draft_put_own(draft, store, closed);
    mca_draft_put_own(draft, path, inode);
}

static void
drop_stamp(McaDraft *draft, const char *spelling)
{
    g_autofree char *stamp = g_strconcat(MCA_STAMPS_DIR, spelling, MCA_STAMP_SUFFIX, NULL);
    g_autoptr(McaInode) absent = mca_inode_new_absent();
    mca_draft_put_own(draft, stamp, absent);
}

/* PATH.drifted, or PATH.drifted.2 and so on if that holds an earlier edit. */
static char *
choose_place_aside(McaDraft *draft, const char *path, const McaInode *edited)
{
    for (guint number = 1;; number++) {
        g_autofree char *place = number == 1 ? g_strdup_printf(MCA_DRIFTED_DIR "%s.drifted", path)
                                             : g_strdup_printf(MCA_DRIFTED_DIR "%s.drifted.%u", path, number);
        g_autofree char *resolved = mca_tree_resolve(draft->tree, place, MCA_RESOLVE_PARENTS, NULL);
        if (resolved == NULL || number == MCA_MAX_DRIFTED_COPIES)
            return g_steal_pointer(&place);

        g_autoptr(McaInode) earlier = mca_draft_lookup(draft, draft->tree, resolved, MCA_LOOKUP_CONTENTS);
        if (earlier->type == MCA_INODE_ABSENT || mca_inode_equal(earlier, edited))
            return g_steal_pointer(&place);
    }
}

/* A copy that no record names is from an earlier time, such as one that could not go back. It must neither be
 * lost, nor be taken for the original by whoever goes by orig/ later. */
static void
clear_old_copy(McaDraft *draft, const char *path, const char *place, const McaInode *found)
{
    g_autofree char *resolved = mca_tree_resolve(draft->tree, place, MCA_RESOLVE_PARENTS, NULL);
    g_autoptr(McaInode) copy =
        resolved != NULL ? mca_tree_lookup(draft->tree, resolved, MCA_LOOKUP_CONTENTS, NULL) : NULL;
    if (copy == NULL || (copy->type != MCA_INODE_FILE && copy->type != MCA_INODE_SYMLINK))
        return;

    g_autoptr(McaInode) absent = mca_inode_new_absent();
    mca_draft_put_own(draft, place, absent);
    if (mca_inode_equal(copy, found))
        return;

    g_autofree char *aside = choose_place_aside(draft, path, copy);
    store_copy(draft, MCA_DRIFTED_DIR, aside, copy);
    mca_findings_warn(draft->findings, "%s is left from an earlier config; an apply moves it to %s", place,
                      aside);
}

static void
save_original(McaDraft *draft, const char *path, const McaClaim *claim, McaRecord *record)
{
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_CONTENTS);
    g_autoptr(McaInode) shipped = mca_draft_get_default(draft, path);
    g_autoptr(McaInode) wanted = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);
    g_autofree char *place = g_strconcat(MCA_ORIGINALS_DIR, claim->spelling, MCA_ORIGINAL_SUFFIX, NULL);

    if (claim->by.kind != MCA_KIND_PARENT)
        clear_old_copy(draft, path, place, found);

    /* Keys that Ignition wrote from this config are the config's. Saving them would make them irrevocable. */
    if (mca_inode_equal(found, shipped) ||
        (claim->by.kind == MCA_KIND_USER && found->type == MCA_INODE_FILE &&
         g_bytes_equal(found->contents, wanted->contents))) {
        record->original = MCA_ORIGINAL_DEFAULT;
    } else if (found->type == MCA_INODE_ABSENT) {
        record->original = MCA_ORIGINAL_DELETED;
    } else if (found->type == MCA_INODE_DIRECTORY) {
        record->original = MCA_ORIGINAL_DIRECTORY;
        record->mode = found->mode;
        record->uid = found->uid;
        record->gid = found->gid;
    } else {
        record->original = MCA_ORIGINAL_SAVED;
        record->saved_at = g_steal_pointer(&place);
        store_copy(draft, MCA_ORIGINALS_DIR, record->saved_at, found);
        drop_stamp(draft, claim->spelling);
    }
}

/* Someone's edit of a managed file is about to be overwritten or removed. */
static void
save_if_drifted(McaDraft *draft, const char *path, const McaRecord *record)
{
    if (record->fingerprint == NULL)
        return;
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_CONTENTS);
    g_autoptr(McaInode) wanted = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);
    if (found->type != MCA_INODE_FILE && found->type != MCA_INODE_SYMLINK)
        return;
    if (mca_inode_equal(found, wanted)) {
        g_hash_table_insert(draft->intact, (gpointer)path, g_steal_pointer(&wanted));
        return;
    }

    g_autofree char *fingerprint = mca_inode_fingerprint(found);
    g_autoptr(McaInode) shipped = mca_draft_get_default(draft, path);
    if (g_str_equal(fingerprint, record->fingerprint) || mca_inode_equal(found, shipped))
        return;

    g_autofree char *aside = choose_place_aside(draft, path, found);
    store_copy(draft, MCA_DRIFTED_DIR, aside, found);
    mca_findings_warn(draft->findings, "%s was changed on the host; an apply saves that copy as %s", path,
                      aside);
}

static void
release(McaDraft *draft, const char *path, const McaRecord *record)
{
    g_autoptr(McaInode) absent = mca_inode_new_absent();
    g_autoptr(McaInode) left = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    gboolean blocked = left->type == MCA_INODE_DIRECTORY || !has_parent(draft, path);

    if (record->saved_at != NULL && blocked)
        mca_findings_warn(draft->findings, "the original of %s cannot go back, and stays at %s", path,
                          record->saved_at);
    else if (record->saved_at != NULL)
        mca_draft_put_own(draft, record->saved_at, absent);
    if (record->kind == MCA_KIND_FILE)
        drop_stamp(draft, record->name);
}

/* Every later plan reads the originals, so what could not be read again must not be saved. */
static void
check_size_of_originals(McaDraft *draft)
{
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(draft->new->records);
    guint64 bytes = 0;

    MCA_FOREACH (const char, path, paths) {
        const McaRecord *record = g_hash_table_lookup(draft->new->records, path);
        if (record->saved_at == NULL)
            continue;
        g_autofree char *place = mca_tree_resolve(draft->tree, record->saved_at, MCA_RESOLVE_PARENTS, NULL);
        g_autoptr(McaInode) copy = mca_draft_lookup(
            draft, draft->tree, place != NULL ? place : record->saved_at, MCA_LOOKUP_METADATA);
        bytes += copy->size;
    }
    if (bytes > MCA_MAX_CONFIG_BYTES)
        mca_findings_refuse(
            draft->findings, MCA_ERROR_PATH_CONFLICT,
            "%s: the files that it replaces have more than the %zu MiB that can be saved; move "
            "the large ones away",
            draft->target->config->where, MCA_MAX_CONFIG_BYTES / MCA_MIB);
}

void
mca_draft_keep_originals(McaDraft *draft)
{
    gboolean saves_more = FALSE;
    g_autoptr(GPtrArray) known = mca_table_sorted_keys(draft->old->records);
    MCA_FOREACH (const char, path, known) {
        const McaRecord *record = g_hash_table_lookup(draft->old->records, path);
        save_if_drifted(draft, path, record);
        if (!g_hash_table_contains(draft->claims, path))
            release(draft, path, record);
    }

    g_autoptr(GPtrArray) claimed = mca_table_sorted_keys(draft->claims);
    MCA_FOREACH (const char, path, claimed) {
        const McaClaim *claim = g_hash_table_lookup(draft->claims, path);
        const McaRecord *earlier = g_hash_table_lookup(draft->old->records, path);
        McaRecord *record =
            mca_ledger_add(draft->new, path, claim->by.kind, claim->by.name != NULL ? claim->by.name : path);

        if (earlier != NULL) {
            record->original = earlier->original;
            record->saved_at = g_strdup(earlier->saved_at);
            record->mode = earlier->mode;
            record->uid = earlier->uid;
            record->gid = earlier->gid;
        } else {
            save_original(draft, path, claim, record);
            saves_more |= record->saved_at != NULL;
        }

        g_autoptr(McaInode) wanted = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);
        record->emptied = earlier != NULL && earlier->emptied && wanted->type == MCA_INODE_FILE &&
                          g_bytes_get_size(wanted->contents) == 0;
        if (wanted->type != MCA_INODE_DIRECTORY && wanted->type != MCA_INODE_HARDLINK)
            record->fingerprint = mca_inode_fingerprint(wanted);
    }
    if (saves_more)
        check_size_of_originals(draft);
}
