/* The ledger of a host whose current config was applied by machine-config-daemon or by Ignition. */
#include "common/collections.h"
#include "common/paths.h"
#include "policy/plan/draft.h"
#include "policy/plan/enablement.h"

static gboolean
exists(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    return inode->type != MCA_INODE_ABSENT;
}

static void
adopt_path(McaDraft *draft, McaLedger *ledger, McaKind kind, const char *name, const char *path)
{
    g_autofree char *resolved = mca_tree_resolve(draft->tree, path, MCA_RESOLVE_PARENTS, NULL);
    if (resolved == NULL)
        return;

    g_autofree char *copy = g_strconcat(MCA_ORIGINALS_DIR, path, MCA_ORIGINAL_SUFFIX, NULL);
    g_autofree char *stamp = g_strconcat(MCA_STAMPS_DIR, path, MCA_STAMP_SUFFIX, NULL);
    McaRecord *record = mca_ledger_add(ledger, resolved, kind, name);
    if (exists(draft, copy) && !exists(draft, stamp)) {
        record->original = MCA_ORIGINAL_SAVED;
        record->saved_at = g_steal_pointer(&copy);
    }
}

static void
adopt_unit(McaDraft *draft, McaLedger *ledger, const McaUnit *unit, GHashTable *index)
{
    g_autofree char *path = g_strconcat(MCA_UNITS_DIR "/", unit->name, NULL);
    if (unit->contents != NULL || unit->mask == MCA_CHOICE_YES)
        adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, path);

    MCA_FOREACH (const McaDropin, dropin, unit->dropins) {
        g_autofree char *dropin_path = g_strconcat(path, ".d/", dropin->name, NULL);
        if (dropin->contents != NULL && g_bytes_get_size(dropin->contents) > 0)
            adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, dropin_path);
    }

    const GPtrArray *links = g_hash_table_lookup(index, unit->name);
    if (unit->enabled != MCA_CHOICE_YES || links == NULL)
        return;
    MCA_FOREACH (const char, link, links)
        adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, link);
}

static void
adopt_user(McaDraft *draft, McaLedger *ledger, const McaUser *user)
{
    McaAccount account;
    if (!mca_draft_find_user(draft, user->name, &account))
        return;

    g_autofree char *home = account.home;
    g_autofree char *keys = g_build_filename(home, MCA_KEYS_IN_HOME, NULL);
    if (user->keys[0] != NULL)
        adopt_path(draft, ledger, MCA_KIND_USER, user->name, keys);
    /* Nobody saved the password from before, so dropping this one locks it. */
    if (user->password_hash != NULL)
        g_hash_table_insert(ledger->passwords, g_strdup(user->name), g_strdup("*"));
}

McaLedger *
mca_draft_adopt(McaDraft *draft)
{
    McaLedger *ledger = mca_ledger_new();
    g_autoptr(GHashTable) links = mca_enablement_index_links(draft);

    MCA_FOREACH (const McaEntry, entry, draft->current->entries)
        if (entry->type != MCA_INODE_DIRECTORY && (entry->type != MCA_INODE_FILE || entry->contents != NULL))
            adopt_path(draft, ledger, entry->type == MCA_INODE_FILE ? MCA_KIND_FILE : MCA_KIND_LINK,
                       entry->path, entry->path);
    MCA_FOREACH (const McaUnit, unit, draft->current->units)
        adopt_unit(draft, ledger, unit, links);
    MCA_FOREACH (const McaUser, user, draft->current->users)
        adopt_user(draft, ledger, user);

    g_strfreev(ledger->kargs);
    ledger->kargs = g_strdupv(draft->current->os->kargs);
    return ledger;
}
