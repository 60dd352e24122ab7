/* What the agent has taken over on a host, and what was there before. docs/state.md has the format. */
#pragma once

#include "common/host/inode.h"
#include "common/update/change.h"

/* What a path gets back when no config claims it any more. */
typedef enum {
    MCA_ORIGINAL_DEFAULT,   /* what the OS of that day has in /usr/etc; elsewhere, nothing */
    MCA_ORIGINAL_DELETED,   /* nothing, although the OS has a default */
    MCA_ORIGINAL_SAVED,     /* a file or symlink, whose copy is at @saved_at */
    MCA_ORIGINAL_DIRECTORY, /* a directory with @mode, @uid and @gid */
} McaOriginal;

typedef struct {
    McaKind kind; /* the config entry that claims the path */
    char *name;
    char *fingerprint; /* of what we left there; NULL for a directory or a hard link */
    gboolean emptied;  /* a file with no source that machine-config-daemon has emptied, and that stays so */
    McaOriginal original;
    char *saved_at;
    guint32 mode;
    guint32 uid;
    guint32 gid;
} McaRecord;

typedef struct {
    char *config;          /* the name of the config that this describes, or NULL */
    GHashTable *records;   /* a path with its symlinks resolved, to McaRecord */
    GHashTable *passwords; /* a user whose hash we set, to the hash from before */
    GStrv kargs;           /* the kernel arguments that we added */
} McaLedger;

McaLedger *mca_ledger_new(void);
void mca_ledger_free(McaLedger *ledger);

/* Returns a new record for @path, which the ledger owns, with the default as its original. */
McaRecord *mca_ledger_add(McaLedger *ledger, const char *path, McaKind kind, const char *name);

McaLedger *mca_ledger_parse(GBytes *bytes, GError **error);
/* Equal ledgers give equal bytes. */
GBytes *mca_ledger_serialize(const McaLedger *ledger);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaLedger, mca_ledger_free)
