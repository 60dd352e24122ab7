#include "daemon/rollout/election.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/kube/retry.h"
#include "daemon/rollout/lease.h"
#include "policy/rollout/turn.h"

#define RENEWALS_PER_TIMEOUT 3
/* One for the Lease to run out, and the rest for another agent to notice. */
#define RESTING_TIMEOUTS 5

struct McaElection {
    McaApi *api;
    char *pool;
    char *node_name;
    guint timeout_s;
    McaElectionFunc changed;
    gpointer data;

    McaLease *held;    /* as we last wrote it; NULL unless we are elected */
    gboolean in_doubt; /* a renewal has failed, and may or may not have been stored */
    McaNeed need;
    guint lookers;
    gboolean must_confirm;
    gboolean confirming;
    char *trouble;
    gint64 troubled_since_us;
    gboolean resting;

    McaApiRequest *request;
    McaRetry retry;
    guint timer; /* to the next renewal or look */
};

static gboolean
on_timer(gpointer data)
{
    McaElection *election = data;
    election->timer = 0;
    election->resting = FALSE;
    mca_retry_now(&election->retry);
    return G_SOURCE_REMOVE;
}

static void
look_later(McaElection *election, guint lookers)
{
    guint limit_ms = mca_turn_limit_look_s(election->timeout_s, lookers) * 1000;

    if (election->timer == 0)
        election->timer = g_timeout_add(g_random_int_range(0, (gint32)limit_ms), on_timer, election);
}

static void
follow(McaElection *election, guint lookers)
{
    if (election->held != NULL)
        g_message("another agent now leads pool %s", election->pool);
    g_clear_pointer(&election->held, mca_lease_unref);
    mca_retry_succeeded(&election->retry);
    if (election->need != MCA_NEED_NONE)
        look_later(election, lookers);
    election->changed(election->data);
}

static void
on_written(const McaResponse *response, gpointer data)
{
    McaElection *election = data;
    McaLease *lease = response->error == NULL ? mca_lease_from_json(response->object, NULL) : NULL;

    election->request = NULL;
    if (election->in_doubt || election->held == NULL)
        election->troubled_since_us = g_get_monotonic_time();
    election->in_doubt = lease == NULL;
    if (lease == NULL) {
        election->must_confirm |= election->confirming;
        mca_retry_hold_off(&election->retry, response->retry_after_s);
        mca_retry_failed(&election->retry, response->status == MCA_HTTP_CONFLICT ? NULL : response->error);
        return;
    }

    if (election->held == NULL)
        g_message("this agent now leads pool %s", election->pool);
    g_clear_pointer(&election->held, mca_lease_unref);
    election->held = lease;
    election->confirming = FALSE;
    mca_retry_succeeded(&election->retry);
    election->timer = g_timeout_add(
        election->must_confirm ? 0 : election->timeout_s * 1000 / RENEWALS_PER_TIMEOUT, on_timer, election);
    election->changed(election->data);
}

static void
claim(McaElection *election, const McaLease *seen)
{
    g_autoptr(json_t) object =
        mca_lease_make_leader(election->pool, election->node_name, election->timeout_s, election->lookers);

    election->confirming = election->must_confirm;
    election->must_confirm = FALSE;
    election->request = mca_lease_swap(election->api, seen, object, on_written, election);
}

/* A time far ahead counts too, or an agent with a wrong clock could leave a Lease that never runs out. */
static gboolean
has_run_out(const McaLease *lease)
{
    return lease->holder == NULL ||
           ABS(g_get_real_time() - lease->renewed_us) > lease->timeout_s * G_TIME_SPAN_SECOND;
}

static void
on_read(const McaResponse *response, gpointer data)
{
    McaElection *election = data;
    g_autoptr(McaLease) lease = response->error == NULL ? mca_lease_from_json(response->object, NULL) : NULL;
    g_autoptr(GError) foreign = NULL;

    election->request = NULL;
    if (lease == NULL && response->status != MCA_HTTP_NOT_FOUND) {
        mca_fail(&foreign, MCA_ERROR_CLUSTER_UNAVAILABLE, "the Lease %s.leader is not mcagent's; delete it",
                 election->pool);
        mca_retry_hold_off(&election->retry, response->retry_after_s);
        mca_retry_failed(&election->retry, response->error != NULL ? response->error : foreign);
    } else if (lease == NULL || has_run_out(lease) || g_str_equal(lease->holder, election->node_name)) {
        claim(election, lease);
    } else {
        follow(election, lease->lookers);
    }
}

static gboolean
is_unfit(const McaElection *election)
{
    return election->trouble != NULL &&
           g_get_monotonic_time() - election->troubled_since_us > election->timeout_s * G_TIME_SPAN_SECOND;
}

static void
resign(McaElection *election)
{
    g_warning("this agent leaves pool %s for another to lead: %s", election->pool, election->trouble);
    g_clear_pointer(&election->held, mca_lease_unref);
    g_clear_pointer(&election->trouble, g_free);
    election->resting = TRUE;
    election->timer = g_timeout_add_seconds(election->timeout_s * RESTING_TIMEOUTS, on_timer, election);
    election->changed(election->data);
}

static void
attempt(gpointer data)
{
    McaElection *election = data;

    if (election->resting)
        return;
    g_clear_handle_id(&election->timer, g_source_remove);
    if (election->request != NULL)
        return;
    if (election->held != NULL && !election->in_doubt) {
        if (is_unfit(election))
            resign(election);
        else
            claim(election, election->held);
        return;
    }

    g_autofree char *name = mca_lease_name_leader(election->pool);
    g_autofree char *path = mca_api_locate(MCA_LEASES_PATH, name, NULL);
    election->request = mca_api_get(election->api, path, on_read, election);
}

McaElection *
mca_election_new(McaApi *api, const char *pool, const char *node_name, guint timeout_s,
                 McaElectionFunc changed, gpointer data)
{
    McaElection *election = g_new(McaElection, 1);

    *election = (McaElection){api,
                              g_strdup(pool),
                              g_strdup(node_name),
                              timeout_s,
                              changed,
                              data,
                              .retry = {"the pool's election", attempt, election}};
    mca_retry_now(&election->retry);
    return election;
}

void
mca_election_free(McaElection *election)
{
    g_clear_pointer(&election->request, mca_api_request_cancel);
    g_clear_handle_id(&election->timer, g_source_remove);
    mca_retry_clear(&election->retry);
    g_clear_pointer(&election->held, mca_lease_unref);
    g_free(election->trouble);
    g_free(election->pool);
    g_free(election->node_name);
    g_free(election);
}

static void
attempt_unless_due(McaElection *election)
{
    if (election->request == NULL && election->retry.timer == 0)
        mca_retry_now(&election->retry);
}

void
mca_election_set_need(McaElection *election, McaNeed need, guint machines)
{
    gboolean news = need != election->need;

    election->need = need;
    if (!news || election->held != NULL || election->resting)
        return;
    if (need == MCA_NEED_NONE)
        g_clear_handle_id(&election->timer, g_source_remove);
    else if (need == MCA_NEED_SLOT)
        attempt_unless_due(election);
    else if (election->request == NULL)
        look_later(election, machines);
}

void
mca_election_set_trouble(McaElection *election, const char *trouble)
{
    if (election->trouble == NULL)
        election->troubled_since_us = g_get_monotonic_time();
    mca_string_set(&election->trouble, trouble);
}

gboolean
mca_election_is_won(const McaElection *election)
{
    return election->held != NULL;
}

void
mca_election_set_lookers(McaElection *election, guint lookers)
{
    election->lookers = lookers;
}

void
mca_election_confirm(McaElection *election)
{
    election->must_confirm = TRUE;
    attempt_unless_due(election);
}

const char *
mca_election_get_confirmation(const McaElection *election)
{
    return election->held != NULL && !election->must_confirm && !election->confirming
               ? election->held->version
               : NULL;
}
