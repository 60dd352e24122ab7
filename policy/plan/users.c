/* Accounts: looking them up, and the claims of their keys and passwords. */
#include "common/collections.h"
#include "common/host/accounts.h"
#include "common/limits.h"
#include "common/paths.h"
#include "policy/plan/draft.h"

/* Each look-up reads the whole file. */
static char *
read_accounts(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) file = mca_draft_follow(draft, path, MCA_LOOKUP_METADATA);
    if (file->type != MCA_INODE_FILE ||
        (file->contents != NULL ? g_bytes_get_size(file->contents) : file->size) <= MCA_MAX_ACCOUNTS_BYTES)
        return mca_draft_read_text(draft, path);

    mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                        "%s is larger than %zu MiB; keep so many accounts in a directory service", path,
                        MCA_MAX_ACCOUNTS_BYTES / MCA_MIB);
    return g_strdup("");
}

/* CoreOS keeps the accounts of the image in /usr/lib. */
static char *
read_database(McaDraft *draft, const char *name)
{
    g_autofree char *in_etc = g_strconcat("/etc/", name, NULL);
    g_autofree char *in_usr = g_strconcat("/usr/lib/", name, NULL);
    g_autofree char *local = read_accounts(draft, in_etc);
    g_autofree char *shipped = read_accounts(draft, in_usr);
    return g_strjoin("\n", local, shipped, NULL);
}

static gboolean
read_id(const char *database, const char *name, guint field, guint32 root, guint32 *id)
{
    g_autofree char *digits = mca_accounts_get(database, name, field);
    guint64 number;

    if (digits == NULL || !g_ascii_string_to_unsigned(digits, 10, 0, G_MAXUINT32 - 1, &number, NULL))
        return FALSE;
    *id = number != 0 ? number : root;
    return TRUE;
}

static void
refuse_unknown(McaDraft *draft, const char *where, const char *field, const char *name, const char *database)
{
    if (!draft->os_unseen)
        mca_findings_refuse(
            draft->findings, MCA_ERROR_UNKNOWN_ACCOUNT,
            "%s: %s \"%s\" is not in the target's /etc/%s; correct it, or create the account first", where,
            field, name, database);
}

gboolean
mca_draft_find_user(McaDraft *draft, const char *name, McaAccount *account)
{
    g_autofree char *passwd = read_database(draft, "passwd");
    g_autofree char *home = mca_accounts_get(passwd, name, MCA_PASSWD_HOME);
    McaAccount found;

    if (home == NULL || !read_id(passwd, name, MCA_ACCOUNT_ID, draft->facts->root_uid, &found.uid) ||
        !read_id(passwd, name, MCA_PASSWD_GID, draft->facts->root_gid, &found.gid))
        return FALSE;
    found.home = g_steal_pointer(&home);
    *account = found;
    return TRUE;
}

void
mca_draft_resolve_owner(McaDraft *draft, const McaClaimant *by, const McaOwner *owner, gboolean group,
                        guint32 *id)
{
    guint32 root = group ? draft->facts->root_gid : draft->facts->root_uid;

    if (owner->id == 0 || g_strcmp0(owner->name, "root") == 0) {
        *id = root;
    } else if (owner->id != MCA_UNSET) {
        *id = owner->id;
    } else if (owner->name != NULL) {
        g_autofree char *database = read_database(draft, group ? "group" : "passwd");
        if (!read_id(database, owner->name, MCA_ACCOUNT_ID, root, id))
            refuse_unknown(draft, by->where, group ? "group.name" : "user.name", owner->name,
                           group ? "group" : "passwd");
    }
}

McaInode *
mca_draft_new_keys_file(const McaUser *user, const McaAccount *account)
{
    GString *text = g_string_new(NULL);
    for (GStrv key = user->keys; *key != NULL; key++)
        g_string_append_printf(text, "%s\n", *key);

    g_autoptr(GBytes) contents = g_string_free_to_bytes(text);
    return mca_inode_new_file(contents, 0600, account->uid, account->gid);
}

static void
claim_keys(McaDraft *draft, const McaUser *user, const McaAccount *account)
{
    if (account->home[0] != '/' || g_str_equal(account->home, "/")) {
        mca_findings_refuse(
            draft->findings, MCA_ERROR_PATH_CONFLICT,
            "%s: sshAuthorizedKeys need a home directory, and this account has none; give it one",
            user->where);
        return;
    }

    g_autofree char *path = g_build_filename(account->home, MCA_KEYS_IN_HOME, NULL);
    g_autoptr(McaInode) file = mca_draft_new_keys_file(user, account);
    g_autoptr(McaInode) parent = mca_inode_new(MCA_INODE_DIRECTORY, 0700, account->uid, account->gid);
    mca_draft_claim(draft, &(McaClaimant){MCA_KIND_USER, user->name, user->where}, path, file, parent);
}

static void
set_hash(McaDraft *draft, const char *shadow, const char *user, const char *hash)
{
    g_autofree char *found = mca_accounts_get(shadow, user, MCA_SHADOW_HASH);
    if (g_strcmp0(found, hash) == 0)
        return;
    mca_steps_add_password(draft->plan->steps, user, found, hash);
    mca_draft_note_change(draft, MCA_KIND_USER, mca_draft_get_verb(draft, MCA_KIND_USER, user), user,
                          "password");
}

static void
claim_password(McaDraft *draft, const McaUser *user)
{
    g_autoptr(McaInode) file = mca_draft_lookup(draft, draft->tree, MCA_SHADOW, MCA_LOOKUP_METADATA);
    if (file->type != MCA_INODE_FILE || g_hash_table_contains(draft->claims, MCA_SHADOW)) {
        mca_findings_refuse(draft->findings, MCA_ERROR_PATH_CONFLICT,
                            "%s: passwordHash needs " MCA_SHADOW " as a file that the config does not write; "
                            "create it with pwconv, or remove one of the two",
                            user->where);
        return;
    }

    g_autofree char *shadow = read_accounts(draft, MCA_SHADOW);
    g_autofree char *found = mca_accounts_get(shadow, user->name, MCA_SHADOW_HASH);
    const char *saved = g_hash_table_lookup(draft->old->passwords, user->name);

    /* A hash that Ignition set from this config is the config's, and must not come back when it is dropped.
     */
    if (saved == NULL)
        saved = found != NULL && !g_str_equal(found, user->password_hash) && g_utf8_validate(found, -1, NULL)
                    ? found
                    : "*";
    g_hash_table_insert(draft->new->passwords, g_strdup(user->name), g_strdup(saved));
    set_hash(draft, shadow, user->name, user->password_hash);
}

static void
restore_passwords(McaDraft *draft)
{
    g_autoptr(GPtrArray) users = mca_table_sorted_keys(draft->old->passwords);

    MCA_FOREACH (const char, user, users) {
        if (g_hash_table_contains(draft->new->passwords, user))
            continue;
        g_autofree char *shadow = read_accounts(draft, MCA_SHADOW);
        g_autofree char *found = mca_accounts_get(shadow, user, MCA_SHADOW_HASH);
        if (found != NULL)
            set_hash(draft, shadow, user, g_hash_table_lookup(draft->old->passwords, user));
    }
}

/* ostree carries an edited shadow file over whole, without the accounts that a new OS brings. */
static void
add_missing_accounts(McaDraft *draft)
{
    g_autofree char *passwd = read_database(draft, "passwd");
    g_autofree char *shadow = read_accounts(draft, MCA_SHADOW);
    g_autofree char *shipped = read_accounts(draft, "/usr" MCA_SHADOW);
    g_auto(GStrv) names = mca_accounts_list(shipped);

    for (GStrv name = names; *name != NULL && shadow[0] != '\0'; name++) {
        g_autofree char *id = mca_accounts_get(passwd, *name, MCA_ACCOUNT_ID);
        g_autofree char *found = mca_accounts_get(shadow, *name, MCA_SHADOW_HASH);
        g_autofree char *hash = mca_accounts_get(shipped, *name, MCA_SHADOW_HASH);
        if (id != NULL && found == NULL && !g_hash_table_contains(draft->new->passwords, *name))
            mca_steps_add_password(draft->plan->steps, *name, NULL, hash);
    }
}

void
mca_draft_claim_users(McaDraft *draft)
{
    MCA_FOREACH (const McaUser, user, draft->target->config->users) {
        McaAccount account;
        if (user->keys[0] == NULL && user->password_hash == NULL)
            continue;
        if (!mca_draft_find_user(draft, user->name, &account)) {
            refuse_unknown(draft, user->where, "name", user->name, "passwd");
            continue;
        }
        if (user->keys[0] != NULL)
            claim_keys(draft, user, &account);
        if (user->password_hash != NULL)
            claim_password(draft, user);
        g_free(account.home);
    }

    restore_passwords(draft);
    if (draft->facts->new_deployment && !g_hash_table_contains(draft->claims, MCA_SHADOW))
        add_missing_accounts(draft);
}
