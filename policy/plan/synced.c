/* The paths that follow the ControllerConfig. A config's copy of them is as old as the config. */
#include "policy/node/certificates.h"
#include "policy/plan/draft.h"

#define CONTROLLER_ANNOTATION MCA_API_GROUP "/generated-by-controller-version"

static gboolean
is_from_controller(const McaConfig *config)
{
    return config != NULL && json_object_get(mca_json_get(config->manifest, "metadata.annotations"),
                                             CONTROLLER_ANNOTATION) != NULL;
}

/* Before the first sync: what the config server or machine-config-daemon wrote is newer than any config. */
static gboolean
was_synced_by_others(McaDraft *draft, const char *path)
{
    const McaRecord *record = g_hash_table_lookup(draft->old->records, path);
    g_autoptr(McaInode) found = mca_draft_lookup(draft, draft->facts->tree, path, MCA_LOOKUP_CONTENTS);
    g_autofree char *fingerprint = found->type == MCA_INODE_FILE ? mca_inode_fingerprint(found) : NULL;
    return fingerprint != NULL &&
           (record == NULL || draft->adopted || g_strcmp0(record->fingerprint, fingerprint) != 0);
}

GPtrArray *
mca_draft_give_up_synced(McaDraft *draft)
{
    static const char *const paths[] = {MCA_KUBELET_CA, MCA_CLOUD_CA, MCA_INTERNAL_PULL_SECRET};
    GPtrArray *synced = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(McaInode) record = mca_draft_follow(draft, MCA_CERTIFICATES_RECORD, MCA_LOOKUP_METADATA);
    gboolean ours = record->type != MCA_INODE_ABSENT;
    gboolean under_controller =
        is_from_controller(draft->target->config) || is_from_controller(draft->current);

    for (gsize i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autofree char *path = mca_tree_resolve(draft->facts->tree, paths[i], MCA_RESOLVE_PARENTS, NULL);
        if (path == NULL || !(ours || (under_controller && was_synced_by_others(draft, path))))
            continue;
        g_hash_table_remove(draft->old->records, path);
        /* By the target alone, or the plan that verifies an update would differ from the one that made it. */
        if (ours || is_from_controller(draft->target->config))
            g_ptr_array_add(synced, g_steal_pointer(&path));
    }
    return synced;
}
