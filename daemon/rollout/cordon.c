#include "daemon/rollout/cordon.h"

#include "daemon/cluster/node-json.h"
#include "daemon/kube/mirror.h"
#include "daemon/kube/retry.h"
#include "policy/node/eviction.h"

#define MARK "mcagent/cordoned"
#define FIELD_MANAGER "mcagent-drain"

typedef struct {
    McaCordonFacts facts;
    gboolean kubelet_down;
    char *version;
} Node;

struct McaCordon {
    McaApi *api;
    char *name;
    void (*changed)(gpointer data);
    gpointer data;

    gboolean wanted;
    gboolean lifted;   /* and so there is nothing to watch */
    McaMirror *mirror; /* or NULL */
    McaApiRequest *request;
    guint64 request_mark;
    McaRetry retry;
};

static gboolean
is_claimed(const json_t *object)
{
    size_t i;
    json_t *entry;

    json_array_foreach (mca_json_get(object, "metadata.managedFields"), i, entry)
        if (mca_json_get(entry, "fieldsV1.f:spec.f:unschedulable") != NULL &&
            g_strcmp0(mca_json_get_string(entry, "manager"), FIELD_MANAGER) != 0)
            return TRUE;
    return FALSE;
}

static gpointer
read_node(json_t *object, gpointer unused)
{
    const char *ready = mca_node_json_get_condition(object, "Ready");
    Node *node = g_new(Node, 1);

    *node = (Node){
        .facts.cordoned = json_is_true(mca_json_get(object, "spec.unschedulable")),
        .facts.marked = json_object_get(mca_json_get(object, "metadata.annotations"), MARK) != NULL,
        .facts.claimed = is_claimed(object),
        .kubelet_down = ready != NULL && !g_str_equal(ready, "True"),
        .version = g_strdup(mca_json_get_string(object, "metadata.resourceVersion")),
    };
    return node;
}

static void
free_node(gpointer data)
{
    Node *node = data;
    g_free(node->version);
    g_free(node);
}

static const Node *
get_node(const McaCordon *cordon)
{
    return cordon->mirror != NULL ? mca_mirror_get(cordon->mirror, cordon->name) : NULL;
}

static gboolean
is_informed(const McaCordon *cordon)
{
    return cordon->request == NULL && cordon->mirror != NULL && mca_mirror_is_synced(cordon->mirror) &&
           mca_mirror_get_error(cordon->mirror) == NULL;
}

static void advance(gpointer data);

static void
on_patched(const McaResponse *response, gpointer data)
{
    McaCordon *cordon = data;

    cordon->request = NULL;
    mca_retry_hold_off(&cordon->retry, response->retry_after_s);
    if (response->error == NULL) {
        mca_mirror_offer(cordon->mirror, response->object, cordon->request_mark);
        mca_retry_succeeded(&cordon->retry);
    } else {
        /* A patch whose answer was lost may have been applied, which only a fresh read is sure to show. */
        g_clear_pointer(&cordon->mirror, mca_mirror_free);
        mca_retry_failed(&cordon->retry, response->status != MCA_HTTP_CONFLICT ? response->error : NULL);
    }
    advance(cordon);
}

/* The cordon and its mark change together, and only on the version of the Node that was judged. */
static void
patch(McaCordon *cordon, const Node *node, McaCordonStep step)
{
    g_autofree char *path = mca_api_locate(MCA_NODES_PATH, cordon->name, "?fieldManager=" FIELD_MANAGER);
    g_autoptr(json_t) body = json_pack("{s:{s:s?, s:{s:s?}}}", "metadata", "resourceVersion", node->version,
                                       "annotations", MARK, step == MCA_CORDON_SET ? "true" : NULL);

    if (step != MCA_CORDON_DISOWN)
        json_object_set_new(
            body, "spec",
            json_pack("{s:o}", "unschedulable", step == MCA_CORDON_SET ? json_true() : json_null()));
    cordon->request_mark = mca_mirror_mark(cordon->mirror);
    cordon->request = mca_api_merge_patch(cordon->api, path, body, on_patched, cordon);
}

static void
take_step(McaCordon *cordon)
{
    const Node *node = get_node(cordon);
    McaCordonStep step =
        node != NULL ? mca_eviction_decide_cordon(&node->facts, cordon->wanted) : MCA_CORDON_KEEP;

    if (step != MCA_CORDON_KEEP) {
        patch(cordon, node, step);
        return;
    }
    mca_retry_succeeded(&cordon->retry);
    cordon->lifted = !cordon->wanted;
    if (cordon->lifted)
        g_clear_pointer(&cordon->mirror, mca_mirror_free);
}

static void
advance(gpointer data)
{
    McaCordon *cordon = data;
    const McaMirrorSpec spec = {
        .what = "the Node's cordon",
        .path = MCA_NODES_PATH,
        .name = cordon->name,
        .reduce = read_node,
        .free_item = free_node,
        .changed = advance,
        .data = cordon,
    };

    if (is_informed(cordon))
        take_step(cordon);
    else if (cordon->mirror == NULL && !cordon->lifted && cordon->retry.timer == 0)
        cordon->mirror = mca_mirror_new(cordon->api, &spec);
    cordon->changed(cordon->data);
}

McaCordon *
mca_cordon_new(McaApi *api, const char *node_name, void (*changed)(gpointer data), gpointer data)
{
    McaCordon *cordon = g_new(McaCordon, 1);

    *cordon = (McaCordon){api, g_strdup(node_name), changed, data};
    cordon->retry = (McaRetry){.job = "changing the Node's cordon", .attempt = advance, .data = cordon};
    return cordon;
}

void
mca_cordon_free(McaCordon *cordon)
{
    g_clear_pointer(&cordon->request, mca_api_request_cancel);
    mca_mirror_free(cordon->mirror);
    mca_retry_clear(&cordon->retry);
    g_free(cordon->name);
    g_free(cordon);
}

void
mca_cordon_want(McaCordon *cordon, gboolean cordoned)
{
    cordon->wanted = cordoned;
    cordon->lifted = FALSE;
    mca_retry_now(&cordon->retry);
}

gboolean
mca_cordon_is_settled(const McaCordon *cordon)
{
    const Node *node = get_node(cordon);
    return cordon->wanted ? is_informed(cordon) && node != NULL && node->facts.cordoned : cordon->lifted;
}

const char *
mca_cordon_get_trouble(const McaCordon *cordon)
{
    const GError *error = cordon->mirror != NULL ? mca_mirror_get_error(cordon->mirror) : NULL;

    if (error != NULL || (error = cordon->retry.error) != NULL)
        return error->message;
    return is_informed(cordon) && get_node(cordon) == NULL ? "the Node does not exist" : NULL;
}

gboolean
mca_cordon_sees_kubelet_down(const McaCordon *cordon)
{
    const Node *node = get_node(cordon);
    return node != NULL && node->kubelet_down;
}
