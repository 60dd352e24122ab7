#include "daemon/source/controller.h"

#include "daemon/source/additions.h"
#include "daemon/source/policy.h"
#include "daemon/source/skew.h"
#include "policy/plan/installed.h"

/* The config that the host has needs no copy in the cluster. */
static McaConfig *
read_from_disk(const McaSource *source, const char *name)
{
    McaTree *tree = &source->host->disk->tree;
    g_autoptr(McaConfig) config = mca_installed_read(tree, mca_installed_locate_current(tree), NULL);

    return config != NULL && g_strcmp0(config->name, name) == 0 ? g_steal_pointer(&config) : NULL;
}

McaRequest *
mca_controller_take(const McaSource *source, const McaClusterTarget *target)
{
    McaRequest *request = mca_request_new();
    request->name = g_strdup(target->name);

    McaConfig *kept = g_error_matches(target->error, MCA_ERROR, MCA_ERROR_CONFIG_NOT_FOUND)
                          ? read_from_disk(source, target->name)
                          : NULL;
    if (kept != NULL) {
        mca_findings_warn(request->findings,
                          "the cluster has no MachineConfig %s, so the host's own copy is used",
                          target->name);
        mca_request_take_config(request, kept, target->image);
        mca_request_read_cluster_policy(request, target->policy);
        return request;
    }
    if (target->error != NULL) {
        mca_findings_add_error(request->findings, target->error);
        return request;
    }

    g_autofree char *file = g_strconcat("MachineConfig ", target->name, NULL);
    mca_request_take_config(request, mca_config_parse(target->manifest, file, request->findings),
                            target->image);
    mca_request_read_cluster_policy(request, target->policy);
    return request;
}

McaRequest *
mca_controller_read(const McaSource *source)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaCluster) cluster = mca_source_connect(source, NULL, NULL, &error);

    while (cluster != NULL && !mca_cluster_is_synced(cluster) && mca_cluster_get_error(cluster) == NULL)
        g_main_context_iteration(NULL, TRUE);
    if (cluster != NULL && mca_cluster_get_target(cluster) != NULL) {
        McaRequest *answer = mca_controller_take(source, mca_cluster_get_target(cluster));
        if (source->current == NULL)
            mca_skew_report(source, answer, FALSE);
        mca_additions_merge(source, answer);
        return answer;
    }

    McaRequest *request = mca_request_new();
    const GError *cause = cluster != NULL ? mca_cluster_get_error(cluster) : error;
    if (cause != NULL)
        mca_findings_add_error(request->findings, cause);
    else
        mca_findings_refuse(
            request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
            "the Node has no desiredConfig annotation, so nothing is changed; put it in a pool");
    return request;
}
