#include "daemon/cluster/config-node.h"

#include "common/collections.h"
#include "daemon/cluster/node-json.h"
#include "daemon/kube/mirror.h"
#include "daemon/kube/retry.h"
#include "daemon/kube/timestamp.h"
#include "policy/render/pool.h"

#define GROUP_PATH "/apis/machineconfiguration.openshift.io/v1"
#define COLLECTION_PATH GROUP_PATH "/machineconfignodes"
#define IMAGE_GATE "ImageModeStatusReporting"
/* In a row, with nothing new to say. Any more are a fight with another writer, and back off. */
#define MAX_QUICK_WRITES 10

/* The gate and the pool are read for each new desired config, which is how a change of either shows. A watch
 * of the pools would wake every node for each step of every other. */
typedef enum {
    LOOK_UP_GATE,
    LOOK_UP_POOL,
    LOOK_UP_NOTHING,
} LookUp;

struct McaConfigNode {
    const McaCluster *cluster;
    McaApi *api;
    char *name;
    McaConfigNodeReport *report;
    McaMirror *mirror;

    LookUp look_up;
    char *looked_up_for;
    char *pool;

    McaApiRequest *request;
    guint64 mark;
    /* The last patches that the server has judged. One that left no trace, as with a field that an older
     * schema lacks, is not sent again. */
    json_t *spec_patch;
    json_t *status_patch;
    json_t **under_way; /* one of those two, or NULL */
    guint writes;
    guint rest_s; /* 0 unless the last write was forbidden */
    McaRetry retry;
};

/* During an upgrade it lists two releases, and which of them the controller has is not known here. */
static gboolean
has_image_gate(const json_t *feature_gate)
{
    size_t i, j;
    json_t *release, *gate;

    json_array_foreach (mca_json_get(feature_gate, "status.featureGates"), i, release)
        json_array_foreach (mca_json_get(release, "enabled"), j, gate)
            if (g_strcmp0(mca_json_get_string(gate, "name"), IMAGE_GATE) == 0)
                return TRUE;
    return FALSE;
}

static char *
choose_pool(GBytes *pools, const McaNode *node)
{
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(json_t) labels = mca_node_labels_to_json(node->labels);

    mca_manifests_add(manifests, pools, "the pools", findings);
    char *pool = mca_pool_choose_for_node(manifests, labels, &(McaReading){manifests->places, findings});
    if (pool == NULL)
        MCA_FOREACH (const GError, problem, findings->problems)
            g_warning("the MachineConfigNode keeps its spec.pool: %s", problem->message);
    return pool;
}

static void
on_look_up(const McaResponse *response, gpointer data)
{
    McaConfigNode *writer = data;
    const McaNode *node = mca_cluster_get_node(writer->cluster);

    writer->request = NULL;
    mca_retry_hold_off(&writer->retry, response->retry_after_s);
    if (response->error != NULL && response->status != MCA_HTTP_NOT_FOUND &&
        response->status != MCA_HTTP_FORBIDDEN) {
        mca_retry_failed(&writer->retry, NULL);
        return;
    }

    if (writer->look_up == LOOK_UP_GATE) {
        writer->report->image_gate = has_image_gate(response->object);
    } else {
        g_free(writer->pool);
        writer->pool = response->body != NULL && node != NULL ? choose_pool(response->body, node) : NULL;
        writer->report->pool = writer->pool;
    }
    writer->look_up++;
    mca_retry_now(&writer->retry);
}

static void
on_written(const McaResponse *response, gpointer data)
{
    McaConfigNode *writer = data;
    long status = response->status;

    writer->request = NULL;
    writer->rest_s = status == MCA_HTTP_FORBIDDEN ? mca_retry_next_rest_s(writer->rest_s) : 0;
    mca_retry_hold_off(&writer->retry, MAX(writer->rest_s, response->retry_after_s));
    if (response->error == NULL) {
        mca_mirror_offer(writer->mirror, response->object, writer->mark);
        mca_retry_recovered(&writer->retry);
        if (writer->writes < MAX_QUICK_WRITES)
            mca_retry_now(&writer->retry);
        else
            mca_retry_failed(&writer->retry, NULL);
        return;
    }

    if (writer->under_way != NULL && status != MCA_HTTP_UNPROCESSABLE && status != MCA_HTTP_CONFLICT)
        g_clear_pointer(writer->under_way, json_decref);
    /* The watches bring the newer version, and tell of a server that is away. */
    gboolean quiet = status == 0 || status == MCA_HTTP_CONFLICT || status == MCA_HTTP_NOT_FOUND;
    mca_retry_failed(&writer->retry, quiet ? NULL : response->error);
    if (status == MCA_HTTP_CONFLICT && writer->writes < MAX_QUICK_WRITES)
        mca_retry_now(&writer->retry);
}

static void
send_write(McaConfigNode *writer, const McaApiCall *call, json_t **under_way)
{
    writer->writes++;
    writer->under_way = under_way;
    writer->mark = mca_mirror_mark(writer->mirror);
    writer->request = mca_api_send(writer->api, call, on_written, writer);
}

/* Takes @patch, which may be NULL. Returns whether it is sent. */
static gboolean
send_patch(McaConfigNode *writer, const char *subresource, json_t *patch, json_t **last)
{
    gboolean due = patch != NULL && !json_equal(patch, *last);
    g_autofree char *path = mca_api_locate(COLLECTION_PATH, writer->name, subresource);

    json_decref(*last);
    *last = patch;
    if (due)
        send_write(writer, &(McaApiCall){"PATCH", path, patch, MCA_API_MERGE_PATCH}, last);
    return due;
}

static void
write_object(McaConfigNode *writer, const McaNode *node)
{
    const McaConfigNodeReport *report = writer->report;
    const json_t *object = mca_mirror_get(writer->mirror, writer->name);

    if (object == NULL) {
        g_autoptr(json_t) fresh = mca_config_node_to_object(report, writer->name, node->uid);
        g_clear_pointer(&writer->spec_patch, json_decref);
        send_write(writer, &(McaApiCall){"POST", COLLECTION_PATH, fresh}, NULL);
        return;
    }

    /* Others write the spec too, and may be ahead of the pass that this report is from. */
    g_autofree char *now = mca_timestamp_now();
    if (g_strcmp0(report->standing->desired_config, writer->looked_up_for) == 0 &&
        send_patch(writer, "", mca_config_node_to_spec_patch(report, object), &writer->spec_patch))
        return;
    if (send_patch(writer, "/status", mca_config_node_to_status_patch(report, object, now),
                   &writer->status_patch))
        return;
    writer->writes = 0;
    if (writer->status_patch == NULL)
        mca_retry_succeeded(&writer->retry);
}

static void
advance(gpointer data)
{
    static const char *const paths[] = {
        [LOOK_UP_GATE] = "/apis/config.openshift.io/v1/featuregates/cluster",
        [LOOK_UP_POOL] = GROUP_PATH "/machineconfigpools?resourceVersion=0",
    };
    McaConfigNode *writer = data;
    const McaNode *node = mca_cluster_get_node(writer->cluster);

    if (node == NULL || node->uid == NULL || writer->report->standing == NULL ||
        !mca_mirror_is_synced(writer->mirror) || mca_mirror_is_absent(writer->mirror))
        return;

    const char *desired = mca_node_get(node, MCA_NODE_DESIRED_CONFIG);
    if (g_strcmp0(desired, writer->looked_up_for) != 0) {
        mca_string_set(&writer->looked_up_for, desired);
        writer->look_up = LOOK_UP_GATE;
    }
    if (writer->look_up < LOOK_UP_NOTHING)
        writer->request = mca_api_get(writer->api, paths[writer->look_up], on_look_up, writer);
    else
        write_object(writer, node);
}

static void
on_object_changed(gpointer data)
{
    McaConfigNode *writer = data;
    if (writer->request == NULL && (writer->writes < MAX_QUICK_WRITES || writer->retry.timer == 0))
        mca_retry_now(&writer->retry);
}

void
mca_config_node_wake(McaConfigNode *writer)
{
    writer->writes = 0;
    on_object_changed(writer);
}

McaConfigNode *
mca_config_node_new(const McaCluster *cluster, const char *name, McaConfigNodeReport *report)
{
    McaConfigNode *writer = g_new(McaConfigNode, 1);

    *writer = (McaConfigNode){cluster, mca_cluster_get_api(cluster), g_strdup(name), report,
                              .retry = {"writing the MachineConfigNode", advance, writer}};
    writer->mirror = mca_mirror_new(writer->api, &(McaMirrorSpec){.what = "the MachineConfigNode",
                                                                  .path = COLLECTION_PATH,
                                                                  .name = name,
                                                                  .optional = TRUE,
                                                                  .changed = on_object_changed,
                                                                  .data = writer});
    return writer;
}

void
mca_config_node_free(McaConfigNode *writer)
{
    g_clear_pointer(&writer->request, mca_api_request_cancel);
    mca_retry_clear(&writer->retry);
    mca_mirror_free(writer->mirror);
    json_decref(writer->spec_patch);
    json_decref(writer->status_patch);
    g_free(writer->looked_up_for);
    g_free(writer->pool);
    g_free(writer->name);
    g_free(writer);
}

gboolean
mca_config_node_is_busy(const McaConfigNode *writer)
{
    return writer->retry.failures == 0 && (writer->request != NULL || writer->retry.timer != 0);
}
