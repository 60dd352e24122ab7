/* The claims of files, directories and links. */
#include "common/collections.h"
#include "common/paths.h"
#include "policy/plan/draft.h"

#include <sys/stat.h>

#define NO_ID G_MAXUINT32

/* A directory, and a file with no source, keep whatever the entry does not state. */
static McaInode *
find_model(McaDraft *draft, const McaClaimant *by, const McaEntry *entry)
{
    if (entry->type == MCA_INODE_SYMLINK)
        return mca_draft_new_symlink(draft, entry->target);
    if (entry->contents != NULL)
        return mca_draft_new_file(draft, entry->contents, 0644);

    g_autofree char *path = mca_draft_resolve(draft, by, entry->path);
    g_autoptr(McaInode) found =
        path != NULL ? mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS) : NULL;
    const McaRecord *record = path != NULL ? g_hash_table_lookup(draft->old->records, path) : NULL;
    gboolean emptied = entry->type == MCA_INODE_FILE && record != NULL && record->emptied;
    if (found != NULL && found->type == entry->type && !emptied)
        return g_steal_pointer(&found);

    g_autoptr(GBytes) empty = g_bytes_new(NULL, 0);
    return entry->type == MCA_INODE_FILE ? mca_draft_new_file(draft, empty, 0644)
                                         : mca_draft_new_directory(draft, 0755);
}

/* Owners' names, each to its id. Looking one up reads a whole database. */
typedef struct {
    GHashTable *users;
    GHashTable *groups;
} Owners;

static void
resolve_owner(McaDraft *draft, const McaClaimant *by, const McaOwner *owner, gboolean group, Owners *owners,
              guint32 *id)
{
    GHashTable *known = group ? owners->groups : owners->users;
    gpointer value;
    guint32 found = NO_ID;

    if (owner->name != NULL && g_hash_table_lookup_extended(known, owner->name, NULL, &value))
        found = GPOINTER_TO_UINT(value);
    else
        mca_draft_resolve_owner(draft, by, owner, group, &found);
    /* An unknown name is refused for each entry, unless the OS that may bring it is yet to be seen. */
    if (owner->name != NULL && (found != NO_ID || draft->os_unseen))
        g_hash_table_insert(known, owner->name, GUINT_TO_POINTER(found));
    if (found != NO_ID)
        *id = found;
}

static void
forget_if_database(Owners *owners, const char *path)
{
    static const char *const databases[] = {"/etc/passwd", "/etc/group", "/usr/lib/passwd", "/usr/lib/group",
                                            NULL};

    if (g_strv_contains(databases, path)) {
        g_hash_table_remove_all(owners->users);
        g_hash_table_remove_all(owners->groups);
    }
}

/* A user can link or rename someone else's secret to where the entry would keep it and open it up. */
static void
check_not_planted(McaDraft *draft, const McaClaimant *by, const McaInode *model, const McaInode *inode)
{
    guint32 user;
    if ((model->mode & S_IROTH) != 0 || mca_inode_equal(model, inode))
        return;

    g_autofree char *path = mca_draft_resolve(draft, by, by->name);
    if (path != NULL && mca_tree_find_controller(draft->facts->tree, path, &user) && user != model->uid)
        mca_findings_refuse(
            draft->findings, MCA_ERROR_PATH_CONFLICT,
            "%s: %s is private to user %u, but user %u may have put it there; move it away, or "
            "set its owner and mode by hand",
            by->where, path, model->uid, user);
}

static void
claim_entry(McaDraft *draft, const McaEntry *entry, Owners *owners)
{
    McaKind kind = entry->type == MCA_INODE_FILE        ? MCA_KIND_FILE
                   : entry->type == MCA_INODE_DIRECTORY ? MCA_KIND_DIRECTORY
                                                        : MCA_KIND_LINK;
    const McaClaimant by = {kind, entry->path, entry->where};
    g_autoptr(McaInode) model = find_model(draft, &by, entry);
    g_autoptr(McaInode) inode = mca_inode_new(
        model->type, entry->mode != MCA_UNSET ? (guint32)entry->mode : model->mode, model->uid, model->gid);

    inode->contents = model->contents != NULL ? g_bytes_ref(model->contents) : NULL;
    inode->target = g_strdup(model->target);
    resolve_owner(draft, &by, &entry->user, FALSE, owners, &inode->uid);
    resolve_owner(draft, &by, &entry->group, TRUE, owners, &inode->gid);
    check_not_planted(draft, &by, model, inode);
    mca_draft_claim(draft, &by, entry->path, inode, NULL);
    forget_if_database(owners, entry->path);
}

static gboolean
on_one_mount(McaDraft *draft, const char *a, const char *b)
{
    const McaFacts *facts = draft->facts;
    if (facts->image_based && !(mca_path_is_within(a, "/etc") && mca_path_is_within(b, "/etc")) &&
        !(mca_path_is_within(a, "/var") && mca_path_is_within(b, "/var")))
        return FALSE;
    return facts->measure(facts->measure_data, a).filesystem ==
           facts->measure(facts->measure_data, b).filesystem;
}

static void
claim_hard_link(McaDraft *draft, const McaEntry *entry)
{
    const McaClaimant by = {MCA_KIND_LINK, entry->path, entry->where};
    g_autofree char *directory = g_path_get_dirname(entry->path);
    g_autofree char *spelled =
        g_build_filename(entry->target[0] == '/' ? "/" : directory, entry->target, NULL);
    g_autofree char *path = mca_draft_resolve(draft, &by, entry->path);
    g_autofree char *target = mca_draft_resolve(draft, &by, spelled);
    if (path == NULL || target == NULL)
        return;

    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->tree, target, MCA_LOOKUP_METADATA);
    if (found->type != MCA_INODE_FILE || g_str_equal(path, target) || !on_one_mount(draft, path, target)) {
        if (found->type != MCA_INODE_ABSENT || !draft->os_unseen)
            mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                                "%s: target %s is %s, but a hard link needs another file on the same mount; "
                                "correct it, or drop hard: true",
                                entry->where, target, mca_inode_describe(found));
        return;
    }

    g_autoptr(McaInode) link = mca_inode_new(MCA_INODE_HARDLINK, found->mode, found->uid, found->gid);
    link->target = g_steal_pointer(&target);
    mca_draft_claim(draft, &by, entry->path, link, NULL);
}

void
mca_draft_claim_storage(McaDraft *draft)
{
    g_autoptr(GHashTable) users = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) groups = g_hash_table_new(g_str_hash, g_str_equal);

    MCA_FOREACH (const McaEntry, entry, draft->target->config->entries)
        if (entry->type != MCA_INODE_HARDLINK && !mca_findings_are_full(draft->findings))
            claim_entry(draft, entry, &(Owners){users, groups});
    MCA_FOREACH (const McaEntry, entry, draft->target->config->entries)
        if (entry->type == MCA_INODE_HARDLINK)
            claim_hard_link(draft, entry);
}
