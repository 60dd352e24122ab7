/* /etc/kubernetes/kubelet.conf is the kubelet's configuration on OpenShift, and its credentials under
 * kubeadm. A node that lost those could not even report it. */
#include "common/collections.h"
#include "common/document/document.h"
#include "policy/plan/draft.h"

#include <string.h>

static gboolean
is_of_kind(GBytes *contents, const char *kind)
{
    gsize size = 0;
    const void *data = contents != NULL ? g_bytes_get_data(contents, &size) : NULL;
    if (size == 0 || memmem(data, size, kind, strlen(kind)) == NULL)
        return FALSE;

    g_autoptr(json_t) documents = mca_document_parse(contents, "", NULL, NULL);
    return g_strcmp0(mca_json_get_string(json_array_get(documents, 0), "kind"), kind) == 0;
}

void
mca_draft_spare_kubeconfigs(McaDraft *draft)
{
    MCA_FOREACH (const McaEntry, entry, draft->target->config->entries) {
        if (!is_of_kind(entry->contents, "KubeletConfiguration"))
            continue;

        /* What cannot be read is refused when the entry claims it. */
        g_autoptr(McaInode) found =
            mca_tree_follow(draft->facts->tree, entry->path, MCA_LOOKUP_CONTENTS, NULL);
        if (found != NULL && is_of_kind(found->contents, "Config"))
            mca_findings_refuse(
                draft->findings, MCA_ERROR_PATH_CONFLICT,
                "%s: the host has a kubeconfig there, which the kubelet's configuration would "
                "replace; choose its path with the setting kubelet-config, such as "
                "/var/lib/kubelet/config.yaml",
                entry->where);
    }
}
