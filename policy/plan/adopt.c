/* A host whose current config was applied by machine-config-daemon or by Ignition: its ledger, and what the
 * install has left. */
#include "common/collections.h"
#include "common/host/unit-name.h"
#include "common/paths.h"
#include "common/text.h"
#include "policy/plan/draft.h"
#include "policy/plan/enablement.h"
#include "policy/plan/installed.h"

#include <sys/stat.h>

#define IGNITION_PRESET "/etc/systemd/system-preset/20-ignition.preset"
#define UPSTREAMS_USER "core" /* the only one whose keys and password it manages */

static gboolean
exists(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) inode = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    return inode->type != MCA_INODE_ABSENT;
}

static gboolean
has_stamp(McaDraft *draft, const char *path)
{
    g_autofree char *stamp = g_strconcat(MCA_STAMPS_DIR, path, MCA_STAMP_SUFFIX, NULL);
    return exists(draft, stamp);
}

/* Where the original of @path is saved, or NULL. */
static char *
find_copy(McaDraft *draft, const char *path)
{
    g_autofree char *copy = g_strconcat(MCA_ORIGINALS_DIR, path, MCA_ORIGINAL_SUFFIX, NULL);
    return exists(draft, copy) && !has_stamp(draft, path) ? g_steal_pointer(&copy) : NULL;
}

/* @written is what the config has put at @path, by which an edit is told; NULL if that is not known. Returns
 * NULL if the path leads nowhere. */
static McaRecord *
adopt_path(McaDraft *draft, McaLedger *ledger, McaKind kind, const char *name, const char *path,
           const McaInode *written)
{
    g_autofree char *resolved = mca_tree_resolve(draft->tree, path, MCA_RESOLVE_PARENTS, NULL);
    if (resolved == NULL)
        return NULL;

    McaRecord *record = mca_ledger_add(ledger, resolved, kind, name);
    record->fingerprint = written != NULL ? mca_inode_fingerprint(written) : NULL;
    record->saved_at = find_copy(draft, path);
    record->original = record->saved_at != NULL ? MCA_ORIGINAL_SAVED : MCA_ORIGINAL_DEFAULT;
    return record;
}

/* What @entry makes of the file or symlink @model. An owner that has gone since is no problem of the plan's.
 */
static McaInode *
imagine_entry(McaDraft *draft, const McaEntry *entry, const McaInode *model)
{
    g_autoptr(McaFindings) unheard = mca_findings_new();
    McaDraft quiet = *draft;
    quiet.findings = unheard;

    const McaClaimant by = {.where = entry->where};
    McaInode *inode = mca_inode_new(
        model->type, entry->mode != MCA_UNSET ? (guint32)entry->mode : model->mode, model->uid, model->gid);
    inode->contents = model->contents != NULL ? g_bytes_ref(model->contents) : NULL;
    inode->target = g_strdup(model->target);
    mca_draft_resolve_owner(&quiet, &by, &entry->user, FALSE, &inode->uid);
    mca_draft_resolve_owner(&quiet, &by, &entry->group, TRUE, &inode->gid);
    return inode;
}

/* machine-config-daemon empties such a file, where Ignition and the agent leave its bytes. With neither copy
 * nor stamp, the file is its own original. */
static void
adopt_file_with_no_source(McaDraft *draft, McaLedger *ledger, const McaEntry *entry)
{
    g_autofree char *copy = find_copy(draft, entry->path);
    if (copy == NULL && !has_stamp(draft, entry->path))
        return;

    g_autoptr(GBytes) nothing = g_bytes_new(NULL, 0);
    g_autoptr(McaInode) blank = mca_draft_new_file(draft, nothing, 0644);
    g_autoptr(McaInode) empty = imagine_entry(draft, entry, blank);
    g_autoptr(McaInode) found = mca_draft_follow(draft, entry->path, MCA_LOOKUP_CONTENTS);
    if (mca_inode_equal(found, empty)) {
        McaRecord *record = adopt_path(draft, ledger, MCA_KIND_FILE, entry->path, entry->path, empty);
        if (record != NULL)
            record->emptied = TRUE;
    } else if (copy != NULL) {
        g_autoptr(McaInode) original = mca_draft_lookup(draft, draft->tree, copy, MCA_LOOKUP_CONTENTS);
        g_autoptr(McaInode) kept =
            imagine_entry(draft, entry, original->type == MCA_INODE_FILE ? original : blank);
        adopt_path(draft, ledger, MCA_KIND_FILE, entry->path, entry->path, kept);
    }
}

static void
adopt_entry(McaDraft *draft, McaLedger *ledger, const McaEntry *entry)
{
    gboolean is_file = entry->type == MCA_INODE_FILE;

    if (entry->type == MCA_INODE_HARDLINK) {
        adopt_path(draft, ledger, MCA_KIND_LINK, entry->path, entry->path, NULL);
    } else if (is_file && entry->contents == NULL) {
        adopt_file_with_no_source(draft, ledger, entry);
    } else if (entry->type != MCA_INODE_DIRECTORY) {
        g_autoptr(McaInode) model = is_file ? mca_draft_new_file(draft, entry->contents, 0644)
                                            : mca_draft_new_symlink(draft, entry->target);
        g_autoptr(McaInode) written = imagine_entry(draft, entry, model);
        adopt_path(draft, ledger, is_file ? MCA_KIND_FILE : MCA_KIND_LINK, entry->path, entry->path, written);
    }
}

static void
adopt_unit(McaDraft *draft, McaLedger *ledger, const McaUnit *unit, GHashTable *index)
{
    g_autofree char *path = g_strconcat(MCA_UNITS_DIR "/", unit->name, NULL);
    if (unit->contents != NULL || unit->mask == MCA_CHOICE_YES) {
        g_autoptr(McaInode) written = unit->mask == MCA_CHOICE_YES
                                          ? mca_draft_new_symlink(draft, "/dev/null")
                                          : mca_draft_new_file(draft, unit->contents, 0644);
        adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, path, written);
    }

    MCA_FOREACH (const McaDropin, dropin, unit->dropins) {
        if (dropin->contents == NULL || g_bytes_get_size(dropin->contents) == 0)
            continue;
        g_autofree char *dropin_path = g_strconcat(path, ".d/", dropin->name, NULL);
        g_autoptr(McaInode) written = mca_draft_new_file(draft, dropin->contents, 0644);
        adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, dropin_path, written);
    }

    const GPtrArray *links = g_hash_table_lookup(index, unit->name);
    if (unit->enabled != MCA_CHOICE_YES || links == NULL)
        return;
    MCA_FOREACH (const char, link, links)
        adopt_path(draft, ledger, MCA_KIND_UNIT, unit->name, link, NULL);
}

static void
adopt_user(McaDraft *draft, McaLedger *ledger, const McaUser *user)
{
    McaAccount account;
    if (!mca_draft_find_user(draft, user->name, &account))
        return;

    g_autofree char *home = account.home;
    g_autofree char *keys = g_build_filename(home, MCA_KEYS_IN_HOME, NULL);
    g_autoptr(McaInode) written = mca_draft_new_keys_file(user, &account);
    if (user->keys[0] != NULL)
        adopt_path(draft, ledger, MCA_KIND_USER, user->name, keys, written);
    /* Upstream saves no password from before, so dropping this one locks it. */
    if (user->password_hash != NULL)
        g_hash_table_insert(ledger->passwords, g_strdup(user->name), g_strdup("*"));
}

/* machine-config-daemon saves what it finds at its first update, which is Ignition's file and not the OS's.
 */
static void
disown_installed_copies(McaDraft *draft, McaLedger *ledger)
{
    g_autoptr(McaConfig) installed =
        exists(draft, MCA_ORIGINALS_DIR) ? mca_installed_read(draft->tree, MCA_INSTALL_COPY, NULL) : NULL;
    if (installed == NULL)
        return;

    MCA_FOREACH (const McaEntry, entry, installed->entries) {
        g_autofree char *path = mca_tree_resolve(draft->tree, entry->path, MCA_RESOLVE_PARENTS, NULL);
        McaRecord *record = path != NULL ? g_hash_table_lookup(ledger->records, path) : NULL;
        if (record == NULL || record->saved_at == NULL || entry->contents == NULL)
            continue;

        g_autoptr(McaInode) copy =
            mca_draft_lookup(draft, draft->tree, record->saved_at, MCA_LOOKUP_CONTENTS);
        if (copy->contents != NULL && g_bytes_equal(copy->contents, entry->contents)) {
            record->original = MCA_ORIGINAL_DEFAULT;
            g_clear_pointer(&record->saved_at, g_free);
        }
    }
}

/* Whether @unit says that there is to be nothing at @path. */
static gboolean
removes(const McaUnit *unit, const char *path)
{
    g_autofree char *file = g_strconcat(MCA_UNITS_DIR "/", unit->name, NULL);
    g_autofree char *dropins = g_strconcat(file, ".d/", NULL);

    if (g_str_equal(path, file))
        return unit->mask == MCA_CHOICE_NO;
    if (!g_str_has_prefix(path, dropins))
        return unit->enabled == MCA_CHOICE_NO;
    MCA_FOREACH (const McaDropin, dropin, unit->dropins)
        if (g_str_equal(dropin->name, path + strlen(dropins)))
            return dropin->contents != NULL;
    return FALSE;
}

/* For the claims that leave no trace in upstream's records: what a unit removes, a directory, and a file that
 * keeps its bytes. */
static gboolean
is_still_claimed(McaDraft *draft, const char *path, const McaRecord *record)
{
    if (record->kind == MCA_KIND_UNIT) {
        const McaUnit *unit = mca_config_find_unit(draft->current, record->name);
        return unit != NULL && removes(unit, path) && !exists(draft, path);
    }
    if (record->kind != MCA_KIND_DIRECTORY && record->kind != MCA_KIND_FILE)
        return FALSE;

    MCA_FOREACH (const McaEntry, entry, draft->current->entries)
        if (g_str_equal(entry->path, record->name))
            return record->kind == MCA_KIND_DIRECTORY
                       ? entry->type == MCA_INODE_DIRECTORY
                       : entry->type == MCA_INODE_FILE && !has_stamp(draft, entry->path);
    return FALSE;
}

/* What the agent once found at a path is the original. A copy that machine-config-daemon has made since is
 * only of the config's file. */
static void
recall_original(McaDraft *draft, McaLedger *ledger, const char *path, const McaRecord *earlier)
{
    McaRecord *record = g_hash_table_lookup(ledger->records, path);
    if (earlier->kind == MCA_KIND_PARENT ||
        (earlier->saved_at != NULL && !exists(draft, earlier->saved_at)) ||
        (record == NULL && !is_still_claimed(draft, path, earlier)))
        return;

    if (record == NULL) {
        record = mca_ledger_add(ledger, path, earlier->kind, earlier->name);
        record->fingerprint = g_strdup(earlier->fingerprint);
    }
    record->original = earlier->original;
    mca_string_set(&record->saved_at, earlier->saved_at);
    record->mode = earlier->mode;
    record->uid = earlier->uid;
    record->gid = earlier->gid;
}

static void
recall_saved(McaDraft *draft, McaLedger *ledger, const McaLedger *outdated)
{
    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(outdated->records);
    g_autoptr(GPtrArray) users = mca_table_sorted_keys(outdated->passwords);

    MCA_FOREACH (const char, path, paths)
        recall_original(draft, ledger, path, g_hash_table_lookup(outdated->records, path));
    MCA_FOREACH (const char, user, users)
        if (g_hash_table_contains(ledger->passwords, user))
            g_hash_table_insert(ledger->passwords, g_strdup(user),
                                g_strdup(g_hash_table_lookup(outdated->passwords, user)));
}

McaLedger *
mca_draft_adopt(McaDraft *draft, const McaLedger *outdated)
{
    McaLedger *ledger = mca_ledger_new();
    g_autoptr(GHashTable) links = mca_enablement_index_links(draft);

    draft->adopted = TRUE;
    MCA_FOREACH (const McaEntry, entry, draft->current->entries)
        adopt_entry(draft, ledger, entry);
    MCA_FOREACH (const McaUnit, unit, draft->current->units)
        adopt_unit(draft, ledger, unit, links);
    MCA_FOREACH (const McaUser, user, draft->current->users)
        adopt_user(draft, ledger, user);

    disown_installed_copies(draft, ledger);
    if (outdated != NULL)
        recall_saved(draft, ledger, outdated);

    g_strfreev(ledger->kargs);
    ledger->kargs = g_strdupv(draft->current->os->kargs);
    return ledger;
}

static gboolean
is_recorded(McaDraft *draft, const McaLedger *ledger, const char *path)
{
    g_autofree char *resolved = mca_tree_resolve(draft->tree, path, MCA_RESOLVE_PARENTS, NULL);
    return resolved != NULL && g_hash_table_contains(ledger->records, resolved);
}

/* Upstream stamps none of these, and writes over whatever is there. So what is there is taken for a config's:
 * a key or a password that was withdrawn must not come back as an original. */
static void
adopt_unstamped(McaDraft *draft, McaLedger *ledger)
{
    const McaConfig *target = draft->target->config;
    g_autoptr(GHashTable) links = mca_enablement_index_links(draft);

    MCA_FOREACH (const McaUnit, unit, target->units) {
        /* A unit of the OS may have been enabled by the admin. */
        if (unit->contents == NULL)
            g_hash_table_remove(links, unit->name);
        adopt_unit(draft, ledger, unit, links);
    }
    MCA_FOREACH (const McaUser, user, target->users)
        if (g_str_equal(user->name, UPSTREAMS_USER))
            adopt_user(draft, ledger, user);
}

/* The target is the best guess at the config that is gone, and on a settled node it is that config. Paths
 * that it does not name are left alone, since upstream keeps the stamps of some files that it never removes.
 */
void
mca_draft_adopt_by_traces(McaDraft *draft, McaLedger *ledger)
{
    if (!exists(draft, MCA_STAMPS_DIR) && !exists(draft, MCA_ORIGINALS_DIR))
        return;

    /* Beside a ledger of ours, a copy that it does not name may be one that we left behind. */
    draft->adopted = ledger->config == NULL;
    MCA_FOREACH (const McaEntry, entry, draft->target->config->entries) {
        g_autofree char *copy = draft->adopted ? find_copy(draft, entry->path) : NULL;
        if ((copy != NULL || has_stamp(draft, entry->path)) && !is_recorded(draft, ledger, entry->path))
            adopt_entry(draft, ledger, entry);
    }
    if (draft->adopted) {
        adopt_unstamped(draft, ledger);
        disown_installed_copies(draft, ledger);
    }
}

/* As systemd judges it, which applies presets in the first boot alone. */
static gboolean
has_booted(McaDraft *draft)
{
    g_autofree char *id = mca_draft_read_text(draft, "/etc/machine-id");
    return exists(draft, "/etc/machine-id") && !g_str_has_prefix(id, "uninitialized");
}

/* A line is "enable NAME", or "enable TEMPLATE INSTANCE...". */
static gboolean
enables(const char *line, const char *name)
{
    g_auto(GStrv) words = g_strsplit(line, " ", -1);
    if (g_strv_length(words) < 2 || !g_str_equal(words[0], "enable"))
        return FALSE;

    g_autofree char *template = mca_unit_name_get_template(name);
    g_autofree char *instance = mca_unit_name_get_instance(name);
    return g_str_equal(words[1], name) ||
           (g_strcmp0(words[1], template) == 0 && g_strv_contains((const char *const *)words + 2, instance));
}

gboolean
mca_draft_awaits_preset(McaDraft *draft, const char *unit)
{
    if (!exists(draft, IGNITION_PRESET) || has_booted(draft))
        return FALSE;

    g_autofree char *text = mca_draft_read_text(draft, IGNITION_PRESET);
    g_autoptr(GString) line = g_string_new(NULL);
    for (const char *cursor = text; mca_text_next_line(&cursor, line);)
        if (enables(line->str, unit))
            return TRUE;
    return FALSE;
}

static void
make_private(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) seen = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    if (seen->type != MCA_INODE_FILE || (seen->mode & S_IROTH) == 0 ||
        g_hash_table_contains(draft->claims, path))
        return;

    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);
    g_autoptr(McaInode) closed =
        found->contents != NULL ? mca_inode_new_file(found->contents, 0600, found->uid, found->gid) : NULL;
    if (closed != NULL)
        mca_draft_put_own(draft, path, closed);
}

void
mca_draft_tidy_install(McaDraft *draft)
{
    if (!exists(draft, MCA_INSTALL_COPY))
        return;

    /* The config server lets everyone read them, the pull secret and the bootstrap token included. */
    make_private(draft, MCA_INSTALL_COPY);
    make_private(draft, MCA_BOOTSTRAP_KUBECONFIG);

    /* Any `systemctl preset` would bring back the enablement of the install. */
    g_autoptr(McaInode) absent = mca_inode_new_absent();
    if (has_booted(draft) && !g_hash_table_contains(draft->claims, IGNITION_PRESET))
        mca_draft_put_own(draft, IGNITION_PRESET, absent);
}
