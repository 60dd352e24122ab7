/* The files in /etc that a staged image brings to a host which has not booted it. They are claimed like a
 * config's, with the outcome that ostree's merge will have, so they go again with the image that brought
 * them. */
#include "common/collections.h"
#include "common/paths.h"
#include "policy/plan/draft.h"

static McaInode *
get_new_default(McaDraft *draft, const char *path)
{
    g_autofree char *in_usr = g_strconcat("/usr", path, NULL);
    return mca_draft_lookup(draft, draft->facts->live_image, in_usr, MCA_LOOKUP_CONTENTS);
}

/* An image may have the records of the config that it was built with. */
static gboolean
is_reserved(const McaDraft *draft, const char *path)
{
    MCA_FOREACH (const char, reserved, draft->reserved)
        if (mca_path_is_within(path, reserved))
            return TRUE;
    return FALSE;
}

static gboolean
is_configs(const McaDraft *draft, const char *path)
{
    const McaClaim *claim = g_hash_table_lookup(draft->claims, path);
    return claim != NULL && claim->by.kind != MCA_KIND_PARENT;
}

static McaKind
choose_kind(const McaInode *old, const McaInode *new)
{
    McaInodeType type = new->type != MCA_INODE_ABSENT ? new->type : old->type;

    if (type == MCA_INODE_DIRECTORY)
        return old->type == MCA_INODE_ABSENT ? MCA_KIND_PARENT : MCA_KIND_DIRECTORY;
    return type == MCA_INODE_SYMLINK ? MCA_KIND_LINK : MCA_KIND_FILE;
}

static void
claim_default(McaDraft *draft, const char *path)
{
    g_autoptr(McaInode) old = mca_draft_get_default(draft, path);
    g_autoptr(McaInode) new = get_new_default(draft, path);
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->tree, path, MCA_LOOKUP_CONTENTS);

    /* The admin's edits win. A directory that the image drops may hold some, and is left to the next boot. */
    if (!mca_inode_equal(found, old) || (old->type == MCA_INODE_DIRECTORY && new->type == MCA_INODE_ABSENT))
        return;

    if (is_configs(draft, path)) {
        /* The merge takes a file that equals the old default for untouched, and would replace it. */
        if (draft->plan->boot_cause == NULL && !mca_inode_equal(old, new))
            draft->plan->boot_cause = g_strconcat("file ", path, NULL);
        return;
    }
    mca_draft_claim(draft, &(McaClaimant){choose_kind(old, new), path, "the new image"}, path, new, NULL);
}

void
mca_draft_claim_live_image(McaDraft *draft)
{
    if (draft->facts->live_image == NULL)
        return;

    MCA_FOREACH (const char, path, draft->facts->live_paths)
        if (!is_reserved(draft, path))
            claim_default(draft, path);
}
