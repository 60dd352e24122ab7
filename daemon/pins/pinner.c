#include "daemon/pins/pinner.h"

#include "common/collections.h"
#include "daemon/host/state-dir.h"
#include "daemon/kube/retry.h"
#include "daemon/pins/pin-watch.h"
#include "daemon/service/worker.h"
#include "policy/node/pinned-images.h"

#define QUICK_TRIES 6
#define REST_S 300

struct McaPinner {
    McaHost *host;
    const char *const *arguments;
    McaCluster *cluster;
    McaAnnouncer *announcer;
    McaPinWatch *watch;  /* with a cluster */
    GBytes *order;       /* the sets that are wanted; NULL until they are known */
    GPtrArray *statuses; /* McaPinnedSetStatus, one for each of them */
    GSubprocess *round;  /* or NULL */
    gboolean outdated;   /* that round is for other sets, and is being ended */
    McaRetry retry;
};

static void
publish(McaPinner *pinner, GPtrArray *statuses)
{
    g_ptr_array_unref(pinner->statuses);
    pinner->statuses = statuses;
    mca_announcer_set_pinned_sets(pinner->announcer, statuses);
}

/* @errors are a round's answer. Unless it is NULL, @failure stands for one that it could not give. */
static void
conclude(McaPinner *pinner, const json_t *errors, const char *failure)
{
    GPtrArray *statuses = mca_pinned_set_statuses_new();
    const char *common = failure != NULL ? failure : json_string_value(json_object_get(errors, ""));
    const char *first = common;

    MCA_FOREACH (const McaPinnedSetStatus, before, pinner->statuses) {
        const char *error =
            common != NULL ? common : json_string_value(json_object_get(errors, before->name));
        gint64 desired = before->desired_generation;
        gint64 older = before->current_generation != desired ? before->current_generation : 0;

        mca_pinned_set_statuses_add(
            statuses, &(McaPinnedSetStatus){before->name, desired, error != NULL ? older : desired,
                                            error != NULL ? desired : 0, (char *)error});
        first = first != NULL ? first : error;
    }
    publish(pinner, statuses);
    if (first == NULL) {
        mca_retry_succeeded(&pinner->retry);
        return;
    }

    g_autoptr(GError) error = g_error_new_literal(MCA_ERROR, MCA_ERROR_IMAGE_PULL_FAILED, first);
    mca_retry_hold_off(&pinner->retry, pinner->retry.failures >= QUICK_TRIES ? REST_S : 0);
    mca_retry_failed(&pinner->retry, error);
}

static void
on_round_ended(GObject *process, GAsyncResult *result, gpointer data)
{
    McaPinner *pinner = data;
    g_autoptr(GBytes) answer = NULL;

    g_subprocess_communicate_finish(pinner->round, result, &answer, NULL, NULL);
    g_clear_object(&pinner->round);

    g_autoptr(json_t) errors = answer != NULL ? mca_json_load(answer, NULL) : NULL;
    if (pinner->outdated)
        mca_retry_now(&pinner->retry);
    else
        conclude(pinner, errors,
                 errors == NULL ? "the process that pulls them ended early; see the agent's log" : NULL);
}

static void
start_round(gpointer data)
{
    McaPinner *pinner = data;
    g_autoptr(GError) error = NULL;

    pinner->outdated = FALSE;
    pinner->round = mca_worker_spawn("--step=pin", pinner->arguments, -1, &error);
    if (pinner->round != NULL)
        g_subprocess_communicate_async(pinner->round, pinner->order, NULL, on_round_ended, pinner);
    else
        conclude(pinner, NULL, error->message);
}

static GPtrArray *
carry_statuses_over(const GPtrArray *earlier, const GPtrArray *sets)
{
    GPtrArray *statuses = mca_pinned_set_statuses_new();

    MCA_FOREACH (const McaPinnedSet, set, sets) {
        McaPinnedSetStatus status = {set->name};
        MCA_FOREACH (const McaPinnedSetStatus, before, earlier)
            if (g_str_equal(before->name, set->name) && before->desired_generation <= set->generation)
                status = *before;
        status.desired_generation = set->generation;
        mca_pinned_set_statuses_add(statuses, &status);
    }
    return statuses;
}

static gboolean
has_traces(McaDisk *disk)
{
    g_autoptr(McaInode) drop_in = mca_tree_follow(&disk->tree, MCA_PINS_DROP_IN, MCA_LOOKUP_METADATA, NULL);
    return (drop_in != NULL && drop_in->type == MCA_INODE_FILE) ||
           mca_state_dir_has(disk, MCA_FILE_PINS_CHANGED);
}

static void
want(const GPtrArray *sets, gpointer data)
{
    McaPinner *pinner = data;
    g_autoptr(GBytes) before = pinner->order;

    pinner->order = mca_pinned_sets_serialize(sets);
    if (before != NULL && g_bytes_equal(before, pinner->order))
        return;

    publish(pinner, carry_statuses_over(pinner->statuses, sets));
    mca_retry_clear(&pinner->retry);
    pinner->retry = (McaRetry){"pinning images", start_round, pinner};
    pinner->outdated = TRUE;
    if (pinner->round != NULL)
        g_subprocess_force_exit(pinner->round);
    else if (sets->len > 0 || has_traces(pinner->host->disk))
        mca_retry_now(&pinner->retry);
}

void
mca_pinner_follow(McaPinner *pinner)
{
    if (pinner == NULL)
        return;

    const McaNode *node = pinner->cluster != NULL ? mca_cluster_get_node(pinner->cluster) : NULL;
    g_autoptr(GBytes) kept = NULL;
    if (node != NULL)
        mca_pin_watch_set_labels(pinner->watch, node->labels);
    if (pinner->cluster == NULL && mca_state_dir_read(pinner->host->disk, MCA_FILE_PINS, &kept, NULL) &&
        kept != NULL) {
        g_autoptr(GPtrArray) sets = mca_pinned_sets_parse(kept);
        want(sets, pinner);
    }
}

McaPinner *
mca_pinner_new(const McaSource *source, const char *const *arguments, McaCluster *cluster,
               McaAnnouncer *announcer)
{
    McaPinner *pinner = g_new(McaPinner, 1);

    *pinner =
        (McaPinner){source->host, arguments, cluster, announcer, .statuses = mca_pinned_set_statuses_new()};
    if (cluster != NULL)
        pinner->watch = mca_pin_watch_new(mca_cluster_get_api(cluster), want, pinner);
    return pinner;
}

void
mca_pinner_free(McaPinner *pinner)
{
    /* The main loop has ended, so no callback follows. */
    if (pinner->round != NULL)
        g_subprocess_force_exit(pinner->round);
    g_clear_object(&pinner->round);
    g_clear_pointer(&pinner->watch, mca_pin_watch_free);
    mca_retry_clear(&pinner->retry);
    g_ptr_array_unref(pinner->statuses);
    g_bytes_unref(pinner->order);
    g_free(pinner);
}
