/* The claims of units: their files, masks and drop-ins, and then their enablement. */
#include "common/collections.h"
#include "common/paths.h"
#include "policy/plan/enablement.h"

static void
claim_dropin(McaDraft *draft, const McaClaimant *by, const McaDropin *dropin)
{
    if (dropin->contents == NULL)
        return;

    g_autofree char *path = g_strdup_printf(MCA_UNITS_DIR "/%s.d/%s", by->name, dropin->name);
    gboolean empty = g_bytes_get_size(dropin->contents) == 0;
    if (empty) {
        /* Ignition writes an empty file for it, which means the same. */
        g_autoptr(McaInode) found = mca_draft_follow(draft, path, MCA_LOOKUP_CONTENTS);
        if (found->type == MCA_INODE_FILE && g_bytes_get_size(found->contents) == 0)
            return;
    }

    g_autoptr(McaInode) inode =
        empty ? mca_inode_new_absent() : mca_draft_new_file(draft, dropin->contents, 0644);
    mca_draft_claim(draft, by, path, inode, NULL);
}

/* NULL leaves the path alone. */
static McaInode *
choose_unit_file(McaDraft *draft, const McaUnit *unit, const char *path)
{
    if (unit->mask == MCA_CHOICE_YES)
        return mca_draft_new_symlink(draft, "/dev/null");
    if (unit->contents != NULL)
        return mca_draft_new_file(draft, unit->contents, 0644);

    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_METADATA);
    return unit->mask == MCA_CHOICE_NO && g_strcmp0(found->target, "/dev/null") == 0 ? mca_inode_new_absent()
                                                                                     : NULL;
}

void
mca_draft_claim_units(McaDraft *draft)
{
    GPtrArray *units = draft->target->config->units;

    MCA_FOREACH (const McaUnit, unit, units) {
        const McaClaimant by = {MCA_KIND_UNIT, unit->name, unit->where};
        g_autofree char *path = g_strconcat(MCA_UNITS_DIR "/", unit->name, NULL);
        g_autoptr(McaInode) inode = choose_unit_file(draft, unit, path);

        if (inode != NULL)
            mca_draft_claim(draft, &by, path, inode, NULL);
        MCA_FOREACH (const McaDropin, dropin, unit->dropins)
            claim_dropin(draft, &by, dropin);
    }
    mca_enablement_claim(draft);
}
