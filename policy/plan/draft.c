#include "policy/plan/draft.h"

#include "common/collections.h"
#include "common/host/overlay.h"
#include "common/limits.h"
#include "common/paths.h"
#include "common/text.h"
#include "policy/plan/reserved.h"

#define MAX_DETAIL_BYTES 1000

static McaInode *
absent_on_failure(McaDraft *draft, McaInode *inode, const GError *error)
{
    if (inode != NULL)
        return inode;
    mca_findings_add_error(draft->findings, error);
    return mca_inode_new_absent();
}

McaInode *
mca_draft_lookup(McaDraft *draft, McaTree *tree, const char *path, McaLookup depth)
{
    g_autoptr(GError) error = NULL;
    McaInode *inode = mca_tree_lookup(tree, path, depth, &error);
    return absent_on_failure(draft, inode, error);
}

McaInode *
mca_draft_follow(McaDraft *draft, const char *path, McaLookup depth)
{
    g_autoptr(GError) error = NULL;
    McaInode *inode = mca_tree_follow(draft->tree, path, depth, &error);
    return absent_on_failure(draft, inode, error);
}

char *
mca_draft_read_text(McaDraft *draft, const char *path)
{
    g_autoptr(GError) error = NULL;
    char *text = mca_tree_read_text(draft->tree, path, &error);
    if (text == NULL)
        mca_findings_add_error(draft->findings, error);
    return text != NULL ? text : g_strdup("");
}

GPtrArray *
mca_draft_list(McaDraft *draft, const char *path)
{
    g_autoptr(GError) error = NULL;
    GPtrArray *names = mca_tree_list_following(draft->tree, path, &error);
    if (names == NULL)
        mca_findings_add_error(draft->findings, error);
    return names != NULL ? names : g_ptr_array_new();
}

McaInode *
mca_draft_get_default(McaDraft *draft, const char *path)
{
    if (!draft->facts->image_based || !mca_path_is_within(path, "/etc"))
        return mca_inode_new_absent();

    g_autofree char *in_usr = g_strconcat("/usr", path, NULL);
    return mca_draft_lookup(draft, draft->facts->tree, in_usr, MCA_LOOKUP_CONTENTS);
}

McaInode *
mca_draft_new_file(McaDraft *draft, GBytes *contents, guint32 mode)
{
    return mca_inode_new_file(contents, mode, draft->facts->root_uid, draft->facts->root_gid);
}

McaInode *
mca_draft_new_symlink(McaDraft *draft, const char *target)
{
    return mca_inode_new_symlink(target, draft->facts->root_uid, draft->facts->root_gid);
}

McaInode *
mca_draft_new_directory(McaDraft *draft, guint32 mode)
{
    return mca_inode_new(MCA_INODE_DIRECTORY, mode, draft->facts->root_uid, draft->facts->root_gid);
}

char *
mca_draft_resolve(McaDraft *draft, const McaClaimant *by, const char *path)
{
    g_autoptr(GError) error = NULL;
    char *resolved = mca_tree_resolve(draft->tree, path, MCA_RESOLVE_PARENTS, &error);

    if (resolved != NULL && !mca_text_is_printable(resolved)) {
        g_clear_pointer(&resolved, g_free);
        mca_fail(&error, MCA_ERROR_PATH_CONFLICT,
                 "a symbolic link on the way leads to a name that is not printable UTF-8; rename what it "
                 "points to");
    }
    if (resolved == NULL) {
        mca_prefix_error(&error, "%s", by->where);
        mca_findings_add_error(draft->findings, error);
    }
    return resolved;
}

static void
add_claim(McaDraft *draft, const McaClaimant *by, const char *path, const char *spelling)
{
    McaClaim *claim = g_new(McaClaim, 1);
    *claim = (McaClaim){*by, g_strdup(spelling)};
    g_hash_table_insert(draft->claims, g_strdup(path), claim);
}

/* A directory that we made earlier keeps the mode and owner that it has by now, for they are not the
 * config's. But one that we made for a user's keys is not made like one for a file. @name tells those apart.
 */
static void
make_directory(McaDraft *draft, const char *path, const char *name, McaInode *model)
{
    const McaRecord *record = g_hash_table_lookup(draft->old->records, path);
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_METADATA);
    gboolean keep =
        found->type == MCA_INODE_DIRECTORY &&
        (record == NULL || (record->kind != MCA_KIND_DIRECTORY && g_str_equal(record->name, name)));

    mca_overlay_set(draft->tree, path, keep ? found : model);
}

/* With @by, those that we make or once made go into the ledger, so that they go with the last file in them.
 */
static void
make_parents(McaDraft *draft, const McaClaimant *by, const char *path, McaInode *model)
{
    g_autofree char *parent = g_path_get_dirname(path);
    if (g_str_equal(parent, "/") || g_hash_table_contains(draft->claims, parent))
        return;

    /* What lies above a user's home is root's. */
    g_autoptr(McaInode) plain = mca_draft_new_directory(draft, 0755);
    gboolean is_home = model != NULL && g_str_has_suffix(path, "/.ssh");
    make_parents(draft, by, parent, is_home ? NULL : model);

    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, parent, MCA_LOOKUP_METADATA);
    const McaRecord *record = g_hash_table_lookup(draft->old->records, parent);
    const char *user = model != NULL && by != NULL ? by->name : NULL;
    if (inode->type == MCA_INODE_ABSENT)
        make_directory(draft, parent, user != NULL ? user : parent, model != NULL ? model : plain);
    if (by != NULL &&
        (inode->type == MCA_INODE_ABSENT || (record != NULL && record->original != MCA_ORIGINAL_DIRECTORY)))
        add_claim(draft, &(McaClaimant){MCA_KIND_PARENT, user, by->where}, parent, parent);
}

GPtrArray *
mca_draft_list_reserved(McaDraft *draft)
{
    GPtrArray *paths = g_ptr_array_new_with_free_func(g_free);

    for (const char *const *own = mca_reserved_paths; *own != NULL; own++) {
        char *resolved = mca_tree_resolve(draft->facts->tree, *own, MCA_RESOLVE_TRUSTING, NULL);
        g_ptr_array_add(paths, g_strdup(*own));
        if (resolved != NULL)
            g_ptr_array_add(paths, resolved);
    }
    return paths;
}

static const char *
find_reserved(const McaDraft *draft, const char *path, const McaInode *inode)
{
    MCA_FOREACH (const char, reserved, draft->reserved)
        if (mca_reserved_is_hit(reserved, path, inode->type))
            return reserved;
    return NULL;
}

static gboolean
check_claim(McaDraft *draft, const McaClaimant *by, const char *path, const McaInode *found,
            const McaInode *inode)
{
    const McaClaim *rival = g_hash_table_lookup(draft->claims, path);
    const char *reserved = find_reserved(draft, path, inode);

    if (reserved != NULL)
        return mca_findings_refuse(draft->findings, MCA_ERROR_RESERVED_PATH,
                                   "%s: %s is the agent's own, and no config may write it; remove the entry",
                                   by->where, reserved);

    /* A link that one unit gave up is free for another, and a parent may be given its mode. */
    gboolean yields = rival == NULL || found->type == MCA_INODE_ABSENT ||
                      (rival->by.kind == MCA_KIND_PARENT && inode->type == MCA_INODE_DIRECTORY);
    if (!yields && !mca_inode_equal(found, inode))
        return mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                                   "%s: %s is also claimed by %s; keep one of them", by->where, path,
                                   rival->by.where);
    if (found->type == MCA_INODE_SPECIAL ||
        (found->type == MCA_INODE_DIRECTORY && inode->type != MCA_INODE_DIRECTORY))
        return mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                                   "%s: %s is %s; move it away or choose another path", by->where, path,
                                   mca_inode_describe(found));
    return TRUE;
}

/* Symlinks and missing parents multiply what a config spells out. The plan keeps several copies of each path,
 * so a long one counts as if all were as long. */
static gboolean
check_room_for_claim(McaDraft *draft, const char *path)
{
    gsize count = g_hash_table_size(draft->claims);
    if (count < MCA_MAX_CLAIMS && count * strlen(path) <= MCA_MAX_CLAIMS * (gsize)MCA_MAX_USUAL_PATH_BYTES)
        return TRUE;
    return mca_findings_refuse(
        draft->findings, MCA_ERROR_INVALID_CONFIG,
        "%s: with their parents and links, the entries make more than %d paths, or too many "
        "long ones; use fewer, or build them into the OS image",
        draft->target->config->where, MCA_MAX_CLAIMS);
}

void
mca_draft_claim(McaDraft *draft, const McaClaimant *by, const char *path, McaInode *inode, McaInode *parent)
{
    if (mca_findings_are_full(draft->findings) || !check_room_for_claim(draft, ""))
        return;
    g_autofree char *resolved = mca_draft_resolve(draft, by, path);
    if (resolved == NULL || !check_room_for_claim(draft, resolved) ||
        g_ptr_array_find_with_equal_func(draft->synced, resolved, g_str_equal, NULL))
        return;

    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->tree, resolved, MCA_LOOKUP_METADATA);
    if (!check_claim(draft, by, resolved, found, inode))
        return;
    if (inode->type == MCA_INODE_ABSENT && found->type == MCA_INODE_ABSENT)
        return;

    make_parents(draft, by, resolved, parent);
    mca_overlay_set(draft->tree, resolved, inode);
    add_claim(draft, by, resolved, path);
}

void
mca_draft_put_own(McaDraft *draft, const char *path, McaInode *inode)
{
    g_autofree char *resolved =
        mca_draft_resolve(draft, &(McaClaimant){.where = "the agent's records"}, path);
    if (resolved == NULL)
        return;

    if (inode->type != MCA_INODE_ABSENT)
        make_parents(draft, NULL, resolved, NULL);
    mca_overlay_set(draft->tree, resolved, inode);
}

McaChange *
mca_draft_note_change(McaDraft *draft, McaKind kind, McaVerb verb, const char *name, const char *detail)
{
    g_autofree char *key = g_strdup_printf("%s %s", mca_kind_names[kind], name);
    McaChange *change = g_hash_table_lookup(draft->changes, key);

    if (change == NULL) {
        change = mca_changes_add(draft->plan->changes, kind, verb, name, detail);
        g_hash_table_insert(draft->changes, g_steal_pointer(&key), change);
    } else if (detail != NULL) {
        g_autofree char *earlier = change->detail;
        g_autofree char *all = earlier != NULL ? g_strjoin("; ", earlier, detail, NULL) : g_strdup(detail);
        change->detail = mca_text_abridge(all, MAX_DETAIL_BYTES);
    }
    return change;
}

static gboolean
config_has(const McaConfig *config, McaKind kind, const char *name)
{
    if (config == NULL)
        return FALSE;
    if (kind == MCA_KIND_UNIT)
        return mca_config_find_unit(config, name) != NULL;
    MCA_FOREACH (const McaUser, user, config->users)
        if (g_str_equal(user->name, name))
            return TRUE;
    return FALSE;
}

McaVerb
mca_draft_get_verb(McaDraft *draft, McaKind kind, const char *name)
{
    if (!config_has(draft->target->config, kind, name))
        return MCA_VERB_REMOVE;
    return config_has(draft->current, kind, name) ? MCA_VERB_CHANGE : MCA_VERB_ADD;
}
