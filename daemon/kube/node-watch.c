#include "daemon/kube/node-watch.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/kube/node-json.h"
#include "daemon/kube/retry.h"

#include <string.h>

/* A watch that ends sooner counts as a failure, so that a server that drops each one is not flooded. */
#define HEALTHY_WATCH_US (10 * G_TIME_SPAN_SECOND)

struct McaNodeWatch {
    McaApi *api;
    char *name;
    char *list_path;
    McaNodeWatchFunc changed;
    gpointer data;

    McaNode *node;
    char *known_version; /* at which @node, or its absence, was true */
    guint64 generation;  /* counts changes to the two above */
    GError *missing;

    McaApiRequest *request;
    McaRetry retry;
    guint64 list_mark;
    char *resume_version; /* how far the stream has come; NULL if it takes a list to go on */
    gint64 opened_at_us;  /* 0 until the server accepts the watch */
};

/* Versions are decimal numbers of any length. */
static gboolean
is_newer(const McaNodeWatch *watch, const char *version)
{
    if (watch->known_version == NULL)
        return TRUE;
    gsize length = strlen(version);
    gsize known_length = strlen(watch->known_version);
    return length != known_length ? length > known_length : strcmp(version, watch->known_version) > 0;
}

/* Takes @node, which is NULL if there was none at @version. */
static void
store(McaNodeWatch *watch, McaNode *node, const char *version)
{
    mca_string_set(&watch->known_version, version);
    mca_node_free(watch->node);
    watch->node = node;
    watch->generation++;

    if (node != NULL) {
        g_clear_error(&watch->missing);
    } else if (watch->missing == NULL) {
        mca_fail(&watch->missing, MCA_ERROR_CLUSTER_UNAVAILABLE,
                 "the cluster has no Node %s; check the node name, or wait for the kubelet to register",
                 watch->name);
        g_warning("%s", watch->missing->message);
    }
    watch->changed(watch->data);
}

static void
store_answer(McaNodeWatch *watch, McaNode *node, const char *version, guint64 mark)
{
    /* What nothing has overtaken is the truth even with a lower version, as after etcd is restored. */
    gboolean overtaken = mark != watch->generation;
    if (overtaken ? is_newer(watch, version) : g_strcmp0(version, watch->known_version) != 0)
        store(watch, node, version);
    else
        mca_node_free(node);
}

static void
fail(McaNodeWatch *watch, const GError *error)
{
    g_clear_pointer(&watch->resume_version, g_free);
    if (mca_retry_failed(&watch->retry, error))
        watch->changed(watch->data);
}

static gboolean
on_event(const json_t *event, gpointer data)
{
    McaNodeWatch *watch = data;

    if (event == NULL) {
        watch->opened_at_us = g_get_monotonic_time();
        if (watch->retry.error != NULL)
            watch->changed(watch->data);
        mca_retry_recovered(&watch->retry);
        return TRUE;
    }

    const char *type = mca_json_get_string(event, "type");
    g_autoptr(McaNode) node = mca_node_from_json(mca_json_get(event, "object"), NULL);
    if (node == NULL || g_strcmp0(type, "ERROR") == 0) {
        /* Mostly 410: the server no longer has our version. If it is worse, the list will say so. */
        g_debug("the watch was ended with status %d",
                (int)json_integer_value(mca_json_get(event, "object.code")));
        g_clear_pointer(&watch->resume_version, g_free);
        return FALSE;
    }

    mca_string_set(&watch->resume_version, node->version);
    if (g_strcmp0(type, "BOOKMARK") != 0 && is_newer(watch, node->version))
        store(watch, g_strcmp0(type, "DELETED") == 0 ? NULL : g_steal_pointer(&node), watch->resume_version);
    return TRUE;
}

static void
on_watch_ended(const McaResponse *response, gpointer data)
{
    McaNodeWatch *watch = data;
    watch->request = NULL;
    mca_retry_hold_off(&watch->retry, response->retry_after_s);

    gboolean healthy =
        watch->opened_at_us != 0 && g_get_monotonic_time() - watch->opened_at_us >= HEALTHY_WATCH_US;
    if (healthy)
        mca_retry_succeeded(&watch->retry);

    if (healthy && response->error == NULL)
        mca_retry_now(&watch->retry);
    else
        fail(watch, response->status == MCA_HTTP_GONE ? NULL : response->error);
}

static void
start_watch(McaNodeWatch *watch)
{
    g_autofree char *version = g_uri_escape_string(watch->resume_version, NULL, FALSE);
    g_autofree char *path = g_strconcat(watch->list_path, "&resourceVersion=", version, NULL);

    watch->opened_at_us = 0;
    watch->request = mca_api_watch(watch->api, path, on_event, on_watch_ended, watch);
}

static gboolean
read_list(McaNodeWatch *watch, const json_t *list, GError **error)
{
    const char *version = mca_json_get_string(list, "metadata.resourceVersion");
    if (version == NULL)
        return mca_fail(error, MCA_ERROR_CLUSTER_UNAVAILABLE,
                        "the API server's answer is no list of Nodes; check `server` in the kubeconfig");

    json_t *item = json_array_get(mca_json_get(list, "items"), 0);
    McaNode *node = item != NULL ? mca_node_from_json(item, error) : NULL;
    if (item != NULL && node == NULL)
        return FALSE;

    mca_string_set(&watch->resume_version, version);
    store_answer(watch, node, node != NULL ? node->version : version, watch->list_mark);
    return TRUE;
}

static void
on_listed(const McaResponse *response, gpointer data)
{
    McaNodeWatch *watch = data;
    g_autoptr(GError) error = NULL;

    watch->request = NULL;
    mca_retry_hold_off(&watch->retry, response->retry_after_s);
    if (response->error != NULL)
        fail(watch, response->error);
    else if (!read_list(watch, response->object, &error))
        fail(watch, error);
    else
        start_watch(watch);
}

static void
resume(gpointer data)
{
    McaNodeWatch *watch = data;

    if (watch->resume_version != NULL) {
        start_watch(watch);
    } else {
        watch->list_mark = watch->generation;
        watch->request = mca_api_get(watch->api, watch->list_path, on_listed, watch);
    }
}

McaNodeWatch *
mca_node_watch_new(McaApi *api, const char *name, McaNodeWatchFunc changed, gpointer data)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    McaNodeWatch *watch = g_new(McaNodeWatch, 1);

    *watch = (McaNodeWatch){
        .api = api,
        .name = g_strdup(name),
        .list_path = g_strconcat("/api/v1/nodes?fieldSelector=metadata.name%3D", escaped, NULL),
        .changed = changed,
        .data = data,
        .retry = {"watching the Node", resume, watch},
    };
    mca_retry_now(&watch->retry);
    return watch;
}

void
mca_node_watch_free(McaNodeWatch *watch)
{
    if (watch == NULL)
        return;
    g_clear_pointer(&watch->request, mca_api_request_cancel);
    mca_retry_clear(&watch->retry);
    mca_node_free(watch->node);
    g_clear_error(&watch->missing);
    g_free(watch->known_version);
    g_free(watch->resume_version);
    g_free(watch->list_path);
    g_free(watch->name);
    g_free(watch);
}

const McaNode *
mca_node_watch_get(const McaNodeWatch *watch)
{
    return watch->node;
}

const GError *
mca_node_watch_get_error(const McaNodeWatch *watch)
{
    return watch->retry.error != NULL ? watch->retry.error : watch->missing;
}

guint64
mca_node_watch_mark(const McaNodeWatch *watch)
{
    return watch->generation;
}

void
mca_node_watch_offer(McaNodeWatch *watch, McaNode *node, guint64 mark)
{
    store_answer(watch, node, node->version, mark);
}
