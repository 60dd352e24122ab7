/* A plan in the making, shared by the files of this directory.
 *
 * The planner takes the host, puts back every original (originals.c), lets the config claim paths on top of
 * that (storage.c, units.c, users.c), and compares the outcome with the host (compare.c). So the outcome
 * depends on the config alone, never on the configs before it. */
#pragma once

#include "common/update/ledger.h"
#include "policy/plan/plan.h"

/* The config entry on whose behalf a path is claimed. The config owns the strings. */
typedef struct {
    McaKind kind;
    const char *name;
    const char *where;
} McaClaimant;

typedef struct {
    McaClaimant by;
    char *spelling; /* the path before its symlinks were resolved */
} McaClaim;

typedef struct {
    const McaTarget *target;
    const McaFacts *facts;
    McaPlan *plan;
    McaFindings *findings;    /* the plan's */
    McaTree *tree;            /* the plan's result: an overlay on the host */
    const McaConfig *current; /* the config that was applied last, or NULL */
    McaLedger *old;
    McaLedger *new;
    GPtrArray *reserved; /* the paths that no config may write */
    GPtrArray *synced;   /* those for which a config's entry is passed over */
    GHashTable *claims;  /* resolved path to McaClaim */
    GHashTable *changes; /* "KIND NAME" to one of the plan's changes */
    GHashTable *intact;  /* path to an inode that the host is known to have there */
    gboolean adopted;    /* @old is worked out from another's records, and was not read */
    gboolean os_unseen;  /* the target's OS is yet to be pulled, and may bring accounts and units */
} McaDraft;

/* Reading. A failure becomes a problem of the plan, and reads as absent or empty. */
McaInode *mca_draft_lookup(McaDraft *draft, McaTree *tree, const char *path, McaLookup depth);
McaInode *mca_draft_follow(McaDraft *draft, const char *path, McaLookup depth);
char *mca_draft_read_text(McaDraft *draft, const char *path);
GPtrArray *mca_draft_list(McaDraft *draft, const char *path);

/* The OS's default for @path, with its contents. */
McaInode *mca_draft_get_default(McaDraft *draft, const char *path);

/* Inodes that belong to root. */
McaInode *mca_draft_new_file(McaDraft *draft, GBytes *contents, guint32 mode);
McaInode *mca_draft_new_symlink(McaDraft *draft, const char *target);
McaInode *mca_draft_new_directory(McaDraft *draft, guint32 mode);

/* The agent's own paths, and the places where the host's symlinks put them. */
GPtrArray *mca_draft_list_reserved(McaDraft *draft);

/* Resolves the parents of @path, or refuses on behalf of @by. */
char *mca_draft_resolve(McaDraft *draft, const McaClaimant *by, const char *path);

/* Says that @inode, which may be absent, is to stand at @path. Missing parents are made like @parent, or as
 * root's if that is NULL. Refuses what cannot be. */
void mca_draft_claim(McaDraft *draft, const McaClaimant *by, const char *path, McaInode *inode,
                     McaInode *parent);

/* The same for one of the agent's own records, which have no original. */
void mca_draft_put_own(McaDraft *draft, const char *path, McaInode *inode);

/* The plan's change for an entry, which is added if this is its first. @detail joins those that it has. */
McaChange *mca_draft_note_change(McaDraft *draft, McaKind kind, McaVerb verb, const char *name,
                                 const char *detail);

/* The stages, in order. @outdated is the agent's ledger from before another daemon's updates, or NULL. */
McaLedger *mca_draft_adopt(McaDraft *draft, const McaLedger *outdated);
void mca_draft_adopt_by_traces(McaDraft *draft, McaLedger *ledger); /* instead, with no current config */
GPtrArray *mca_draft_give_up_synced(McaDraft *draft);
void mca_draft_plan_os(McaDraft *draft);
void mca_draft_restore_originals(McaDraft *draft);
void mca_draft_spare_kubeconfigs(McaDraft *draft);
void mca_draft_claim_storage(McaDraft *draft);
void mca_draft_claim_units(McaDraft *draft);
void mca_draft_claim_users(McaDraft *draft);
void mca_draft_claim_live_image(McaDraft *draft);
void mca_draft_keep_originals(McaDraft *draft);
void mca_draft_tidy_install(McaDraft *draft);
void mca_draft_compare(McaDraft *draft);
void mca_draft_preflight(McaDraft *draft);

/* Shared between stages. */
typedef struct {
    guint32 uid;
    guint32 gid;
    char *home;
} McaAccount;

/* Looks a user up in the target's database. The caller frees the home. */
gboolean mca_draft_find_user(McaDraft *draft, const char *name, McaAccount *account);
McaInode *mca_draft_new_keys_file(const McaUser *user, const McaAccount *account);
/* Sets *@id for the user or group @owner of an entry, unless it names none. */
void mca_draft_resolve_owner(McaDraft *draft, const McaClaimant *by, const McaOwner *owner, gboolean group,
                             guint32 *id);
/* Whether Ignition has enabled @unit, in a tree whose first boot is yet to make the links. */
gboolean mca_draft_awaits_preset(McaDraft *draft, const char *unit);
/* What happens to the unit or user @name, going by whether the current and the target config have it. */
McaVerb mca_draft_get_verb(McaDraft *draft, McaKind kind, const char *name);
