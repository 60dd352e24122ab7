#include "daemon/rollout/evictor.h"

#include "common/collections.h"
#include "daemon/kube/mirror.h"
#include "daemon/kube/retry.h"
#include "daemon/rollout/pod-json.h"

#define MAX_REQUESTS 8
/* A budget often lets one pod go at a time, so tries stay at most 16 s apart. */
#define MAX_DOUBLINGS 4
#define LONGEST_SLEEP_S 3600

/* What has been done about one pod. */
typedef struct {
    McaEvictor *evictor;
    char *job;
    guint comebacks;
    gboolean accepted;
    McaApiRequest *request;
    McaRetry retry;
} Eviction;

struct McaEvictor {
    McaApi *api;
    void (*changed)(gpointer data);
    gpointer data;

    McaMirror *pods;
    GHashTable *evictions; /* by the pod's UID, since its name may pass to another */
    GHashTable *comebacks; /* by a controller's UID, those that its next pod here will have */
    guint requests;
    gboolean kubelet_down;
    guint timer;
    char *obstacle;
};

static void advance(gpointer data);

static void
free_eviction(gpointer data)
{
    Eviction *eviction = data;

    if (eviction->request != NULL) {
        mca_api_request_cancel(eviction->request);
        eviction->evictor->requests--;
    }
    mca_retry_clear(&eviction->retry);
    g_free(eviction->job);
    g_free(eviction);
}

static GHashTable *
new_evictions(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_eviction);
}

static guint
get_comebacks(const McaEvictor *evictor, const McaListedPod *pod)
{
    return pod->controller_uid != NULL
               ? GPOINTER_TO_UINT(g_hash_table_lookup(evictor->comebacks, pod->controller_uid))
               : 0;
}

static Eviction *
new_eviction(McaEvictor *evictor, const McaListedPod *pod)
{
    Eviction *eviction = g_new(Eviction, 1);

    *eviction = (Eviction){evictor, g_strdup_printf("evicting pod %s/%s", pod->namespace_name, pod->name),
                           get_comebacks(evictor, pod)};
    eviction->retry = (McaRetry){.job = eviction->job, .attempt = advance, .data = evictor};
    return eviction;
}

/* Leaves one eviction for each of @pods, and no other. */
static void
match_evictions(McaEvictor *evictor, const GPtrArray *pods)
{
    g_autoptr(GHashTable) before = evictor->evictions;

    evictor->evictions = new_evictions();
    MCA_FOREACH (const McaListedPod, pod, pods) {
        gpointer uid, eviction;
        if (g_hash_table_steal_extended(before, pod->uid, &uid, &eviction))
            g_hash_table_insert(evictor->evictions, uid, eviction);
        else
            g_hash_table_insert(evictor->evictions, g_strdup(pod->uid), new_eviction(evictor, pod));
    }
}

static void
on_answer(const McaResponse *response, gpointer data)
{
    Eviction *eviction = data;

    eviction->request = NULL;
    eviction->evictor->requests--;
    eviction->accepted = response->error == NULL;
    if (eviction->accepted) {
        mca_retry_clear(&eviction->retry);
    } else {
        /* The pod is gone, or its name is another's, and the watch is about to say so. */
        gboolean outdated = response->status == MCA_HTTP_NOT_FOUND || response->status == MCA_HTTP_CONFLICT;
        g_autoptr(GError) error =
            outdated && eviction->retry.failures == 0 ? NULL : mca_listed_pod_read_refusal(response);
        eviction->retry.failures = MIN(eviction->retry.failures, MAX_DOUBLINGS);
        mca_retry_hold_off(&eviction->retry, response->retry_after_s);
        mca_retry_failed(&eviction->retry, error);
    }
    advance(eviction->evictor);
}

static void
evict_if_due(McaEvictor *evictor, const McaListedPod *pod, Eviction *eviction)
{
    if (eviction->accepted || eviction->request != NULL || eviction->retry.timer != 0 ||
        evictor->requests >= MAX_REQUESTS)
        return;

    if (eviction->retry.failures == 0)
        g_message("%s%s", eviction->job,
                  pod->controller_uid == NULL ? ", which no controller will replace" : "");
    /* Now, since the replacement may be seen before the answer. */
    if (pod->controller_uid != NULL && get_comebacks(evictor, pod) <= eviction->comebacks)
        g_hash_table_insert(evictor->comebacks, g_strdup(pod->controller_uid),
                            GUINT_TO_POINTER(eviction->comebacks + 1));
    eviction->request = mca_listed_pod_evict(pod, evictor->api, on_answer, eviction);
    evictor->requests++;
}

static gboolean
on_timer(gpointer data)
{
    McaEvictor *evictor = data;

    evictor->timer = 0;
    advance(evictor);
    return G_SOURCE_REMOVE;
}

static void
advance_in(McaEvictor *evictor, gint64 seconds)
{
    g_clear_handle_id(&evictor->timer, g_source_remove);
    evictor->timer = g_timeout_add(MIN(seconds, LONGEST_SLEEP_S) * 1000, on_timer, evictor);
}

static McaPodFate *
decide(McaEvictor *evictor, const GPtrArray *pods)
{
    g_autofree McaPod *facts = g_new(McaPod, pods->len);
    McaPodFate *fates = g_new(McaPodFate, pods->len);
    gint64 now = g_get_real_time() / G_USEC_PER_SEC;

    for (guint i = 0; i < pods->len; i++) {
        const McaListedPod *pod = pods->pdata[i];
        const Eviction *eviction = g_hash_table_lookup(evictor->evictions, pod->uid);
        facts[i] = pod->facts;
        facts[i].comebacks = eviction->comebacks;
    }

    gint64 next = mca_eviction_decide(facts, fates, pods->len, evictor->kubelet_down, now);
    if (next != 0)
        advance_in(evictor, next - now);
    return fates;
}

/* Returns the obstacle, which names a pod that was refused if there is one. */
static char *
evict_pods(McaEvictor *evictor)
{
    g_autoptr(GPtrArray) pods = mca_mirror_list(evictor->pods);
    const McaListedPod *named = NULL;
    const GError *refusal = NULL;
    guint left = 0;

    match_evictions(evictor, pods);
    g_autofree McaPodFate *fates = decide(evictor, pods);
    for (guint i = 0; i < pods->len; i++) {
        const McaListedPod *pod = pods->pdata[i];
        Eviction *eviction = g_hash_table_lookup(evictor->evictions, pod->uid);

        left += fates[i] != MCA_POD_STAYS;
        if (fates[i] == MCA_POD_GOES)
            evict_if_due(evictor, pod, eviction);
        if (fates[i] == MCA_POD_GOES && refusal == NULL && (refusal = eviction->retry.error) != NULL)
            named = pod;
        if (named == NULL && (fates[i] == MCA_POD_GOES || fates[i] == MCA_POD_LEAVING))
            named = pod;
    }
    if (named == NULL)
        return NULL;

    g_autofree char *others = left > 1 ? g_strdup_printf(" and %u more", left - 1) : g_strdup("");
    return g_strdup_printf("pod %s/%s%s: %s", named->namespace_name, named->name, others,
                           refusal != NULL                ? refusal->message
                           : named->facts.grace_ends != 0 ? "it is terminating"
                                                          : "it is being evicted");
}

static void
advance(gpointer data)
{
    McaEvictor *evictor = data;
    const GError *error = mca_mirror_get_error(evictor->pods);

    g_free(evictor->obstacle);
    if (error != NULL)
        evictor->obstacle = g_strconcat("the list of pods: ", error->message, NULL);
    else if (!mca_mirror_is_synced(evictor->pods))
        evictor->obstacle = g_strdup("the list of pods");
    else
        evictor->obstacle = evict_pods(evictor);
    evictor->changed(evictor->data);
}

static gpointer
read_pod(json_t *object, gpointer unused)
{
    return mca_listed_pod_from_json(object);
}

McaEvictor *
mca_evictor_new(McaApi *api, const char *node_name, void (*changed)(gpointer data), gpointer data)
{
    McaEvictor *evictor = g_new(McaEvictor, 1);
    g_autofree char *selector = g_strconcat("spec.nodeName=", node_name, NULL);
    const McaMirrorSpec spec = {"the node's pods",
                                "/api/v1/pods",
                                .field_selector = selector,
                                .reduce = read_pod,
                                .free_item = (GDestroyNotify)mca_listed_pod_free,
                                .changed = advance,
                                .data = evictor};

    *evictor = (McaEvictor){
        .api = api,
        .changed = changed,
        .data = data,
        .pods = mca_mirror_new(api, &spec),
        .evictions = new_evictions(),
        .comebacks = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .obstacle = g_strdup("the list of pods"),
    };
    return evictor;
}

void
mca_evictor_free(McaEvictor *evictor)
{
    g_clear_handle_id(&evictor->timer, g_source_remove);
    g_hash_table_unref(evictor->evictions);
    g_hash_table_unref(evictor->comebacks);
    mca_mirror_free(evictor->pods);
    g_free(evictor->obstacle);
    g_free(evictor);
}

void
mca_evictor_set_kubelet_down(McaEvictor *evictor, gboolean down)
{
    if (down != evictor->kubelet_down)
        advance_in(evictor, 0);
    evictor->kubelet_down = down;
}

const char *
mca_evictor_get_obstacle(const McaEvictor *evictor)
{
    return evictor->obstacle;
}
