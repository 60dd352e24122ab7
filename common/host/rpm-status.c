#include "common/host/rpm-status.h"

#include "common/document/json.h"
#include "common/error.h"

static void
deployment_free(gpointer data)
{
    McaRpmDeployment *deployment = data;
    g_free(deployment->manifest_digest);
    mca_rpm_requests_free(deployment->requests);
    g_free(deployment);
}

static McaRpmDeployment *
read_deployment(const json_t *entry)
{
    g_auto(GStrv) packages = mca_json_to_strv(mca_json_get(entry, "requested-packages"));
    g_auto(GStrv) removals = mca_json_to_strv(mca_json_get(entry, "requested-base-removals"));
    McaRpmDeployment *deployment = g_new0(McaRpmDeployment, 1);
    deployment->manifest_digest = g_strdup(mca_json_get_string(entry, "container-image-reference-digest"));
    deployment->requests = mca_rpm_requests_new(mca_json_get_string(entry, "container-image-reference"),
                                                (const char *const *)packages, (const char *const *)removals);
    return deployment;
}

McaRpmStatus *
mca_rpm_status_parse(GBytes *bytes, GError **error)
{
    g_autoptr(json_t) document = mca_json_load(bytes, error);
    if (document == NULL)
        return NULL;

    g_autoptr(McaRpmStatus) status = g_new0(McaRpmStatus, 1);
    status->deployments = g_ptr_array_new_with_free_func(deployment_free);
    status->driver = g_strdup(mca_json_get_string(document, "update-driver.driver-name"));
    const json_t *deployments = mca_json_get(document, "deployments");
    size_t index;
    json_t *entry;
    json_array_foreach (deployments, index, entry) {
        if (mca_json_get_string(entry, "checksum") == NULL)
            return mca_null(mca_fail(error, MCA_ERROR_HOST, "deployment %zu has no checksum", index));
        g_ptr_array_add(status->deployments, read_deployment(entry));
    }
    if (status->deployments->len == 0)
        return mca_null(mca_fail(error, MCA_ERROR_HOST, "it lists no deployments"));
    return g_steal_pointer(&status);
}

void
mca_rpm_status_free(McaRpmStatus *status)
{
    g_ptr_array_unref(status->deployments);
    g_free(status->driver);
    g_free(status);
}
