#include "daemon/service/drift.h"

#include "common/collections.h"
#include "common/paths.h"
#include "common/update/ledger.h"

static gboolean
watch_file(McaWatch *watch, McaDisk *disk, const char *path, GError **error)
{
    g_autofree char *resolved = mca_tree_resolve(&disk->tree, path, MCA_RESOLVE_ALL, NULL);
    return mca_watch_add_inode(watch, disk, resolved != NULL ? resolved : path, error);
}

/* A unit that is to stay disabled, or unmasked, has no path in the ledger. */
static gboolean
watch_enablement(McaWatch *watch, McaDisk *disk, GError **error)
{
    if (!mca_watch_add_names(watch, disk, MCA_UNITS_DIR, error))
        return FALSE;

    g_autoptr(GPtrArray) names = mca_tree_list(&disk->tree, MCA_UNITS_DIR, NULL);
    for (guint i = 0; names != NULL && i < names->len; i++) {
        g_autofree char *path = g_build_filename(MCA_UNITS_DIR, names->pdata[i], NULL);
        if (!mca_watch_add_names(watch, disk, path, error))
            return FALSE;
    }
    return TRUE;
}

gboolean
mca_drift_watch(McaWatch *watch, McaDisk *disk, GError **error)
{
    if (!mca_watch_add(watch, disk, MCA_FORCE_FILE, error) || !watch_file(watch, disk, MCA_LEDGER, error) ||
        !watch_file(watch, disk, MCA_CURRENT_CONFIG, error) || !watch_enablement(watch, disk, error))
        return FALSE;

    /* A ledger that cannot be read is the planner's to report. */
    g_autoptr(McaInode) file = mca_tree_follow(&disk->tree, MCA_LEDGER, MCA_LOOKUP_CONTENTS, NULL);
    g_autoptr(McaLedger) ledger =
        file != NULL && file->contents != NULL ? mca_ledger_parse(file->contents, NULL) : NULL;
    if (ledger == NULL)
        return TRUE;

    g_autoptr(GPtrArray) paths = mca_table_sorted_keys(ledger->records);
    MCA_FOREACH (const char, path, paths)
        if (!mca_watch_add_inode(watch, disk, path, error))
            return FALSE;
    return g_hash_table_size(ledger->passwords) == 0 || watch_file(watch, disk, MCA_SHADOW, error);
}
