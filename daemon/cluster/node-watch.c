#include "daemon/cluster/node-watch.h"

#include "common/error.h"
#include "daemon/cluster/node-json.h"
#include "daemon/kube/mirror.h"

struct McaNodeWatch {
    char *name;
    McaNodeWatchFunc changed;
    gpointer data;

    McaMirror *mirror;
    GError *missing;
};

static gpointer
reduce(json_t *object, gpointer data)
{
    return mca_node_from_json(object, NULL);
}

static void
on_changed(gpointer data)
{
    McaNodeWatch *watch = data;

    if (mca_node_watch_get(watch) != NULL) {
        g_clear_error(&watch->missing);
    } else if (mca_mirror_is_synced(watch->mirror) && watch->missing == NULL) {
        mca_fail(&watch->missing, MCA_ERROR_CLUSTER_UNAVAILABLE,
                 "the cluster has no Node %s; check the node name, or wait for the kubelet to register",
                 watch->name);
        g_warning("%s", watch->missing->message);
    }
    watch->changed(watch->data);
}

McaNodeWatch *
mca_node_watch_new(McaApi *api, const char *name, McaNodeWatchFunc changed, gpointer data)
{
    McaNodeWatch *watch = g_new(McaNodeWatch, 1);
    McaMirrorSpec spec = {
        .what = "the Node",
        .path = MCA_NODES_PATH,
        .name = name,
        .reduce = reduce,
        .free_item = (GDestroyNotify)mca_node_free,
        .changed = on_changed,
        .data = watch,
    };

    *watch = (McaNodeWatch){g_strdup(name), changed, data, mca_mirror_new(api, &spec), NULL};
    return watch;
}

void
mca_node_watch_free(McaNodeWatch *watch)
{
    if (watch == NULL)
        return;
    mca_mirror_free(watch->mirror);
    g_clear_error(&watch->missing);
    g_free(watch->name);
    g_free(watch);
}

const McaNode *
mca_node_watch_get(const McaNodeWatch *watch)
{
    return mca_mirror_get(watch->mirror, watch->name);
}

const GError *
mca_node_watch_get_error(const McaNodeWatch *watch)
{
    const GError *error = mca_mirror_get_error(watch->mirror);
    return error != NULL ? error : watch->missing;
}

guint64
mca_node_watch_mark(const McaNodeWatch *watch)
{
    return mca_mirror_mark(watch->mirror);
}

void
mca_node_watch_offer(McaNodeWatch *watch, json_t *node, guint64 mark)
{
    mca_mirror_offer(watch->mirror, node, mark);
}
