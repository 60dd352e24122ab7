#include "daemon/kube/mirror.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/kube/replica.h"
#include "daemon/kube/retry.h"

/* A watch that ends sooner counts as a failure, so that a server that drops each one is not flooded. */
#define HEALTHY_WATCH_US (10 * G_TIME_SPAN_SECOND)
#define PAGE_OBJECTS 64
/* A server that has just started refuses what it will allow in a moment. */
#define MAX_DOUBTED_REFUSALS 4
/* Before the first list someone waits for the answer, so the doubt is short. */
#define MAX_DOUBTED_FIRST_REFUSALS 3
#define FIRST_REFUSAL_PAUSE_S 1

struct McaMirror {
    McaApi *api;
    McaMirrorSpec spec; /* without its strings */
    char *job;
    char *query; /* the path and the selectors, ready for one more parameter */

    McaReplica *replica;
    gboolean synced;
    guint absent_s;     /* the present pause; 0 unless it is absent */
    gboolean forbidden; /* why it is absent */
    guint refusals;
    guint first_refusals;
    guint notifier;

    McaApiRequest *request;
    McaRetry retry;
    McaReplica *listed; /* the pages so far */
    guint64 list_mark;
    guint page_objects;
    char *resume_version; /* how far the stream has come; NULL if it takes a list to go on */
    gint64 opened_at_us;  /* 0 until the server accepts the watch */
};

static gboolean
on_notify(gpointer data)
{
    McaMirror *mirror = data;
    mirror->notifier = 0;
    mirror->spec.changed(mirror->spec.data);
    return G_SOURCE_REMOVE;
}

static void
notify_if(McaMirror *mirror, gboolean news)
{
    if (news && mirror->notifier == 0)
        mirror->notifier = g_idle_add_full(G_PRIORITY_HIGH, on_notify, mirror, NULL);
}

static void
become_absent(McaMirror *mirror, gboolean forbidden)
{
    const McaMirrorSpec *spec = &mirror->spec;

    notify_if(mirror, mirror->absent_s == 0 || mirror->retry.error != NULL || mirror->forbidden != forbidden);
    mirror->forbidden = forbidden;
    mca_replica_free(mirror->replica);
    mirror->replica = mca_replica_new(spec);
    mirror->synced = TRUE;
    mirror->absent_s = mca_retry_next_rest_s(mirror->absent_s);
    mca_retry_succeeded(&mirror->retry);
    mca_retry_after(&mirror->retry, mirror->absent_s);
}

/* @error may be NULL. */
static void
fail(McaMirror *mirror, long status, const GError *error)
{
    g_clear_pointer(&mirror->resume_version, g_free);
    g_clear_pointer(&mirror->listed, mca_replica_free);

    gboolean refused =
        mirror->spec.optional && (status == MCA_HTTP_NOT_FOUND || status == MCA_HTTP_FORBIDDEN);
    gboolean was_there = mirror->synced && mirror->absent_s == 0;
    if (status == MCA_HTTP_FORBIDDEN && mirror->spec.wary && !mirror->synced &&
        ++mirror->first_refusals <= MAX_DOUBTED_FIRST_REFUSALS) {
        mca_retry_after(&mirror->retry, FIRST_REFUSAL_PAUSE_S);
    } else if (refused && (!was_there || ++mirror->refusals > MAX_DOUBTED_REFUSALS)) {
        g_debug("%s is put off: %s", mirror->job, error->message);
        become_absent(mirror, status == MCA_HTTP_FORBIDDEN);
    } else {
        notify_if(mirror,
                  mca_retry_failed(&mirror->retry, refused || status == MCA_HTTP_GONE ? NULL : error));
    }
}

static void
take_failure(McaMirror *mirror, const McaResponse *response)
{
    if (mca_response_asks_for_a_moment(response, mirror->retry.failures))
        fail(mirror, MCA_HTTP_TOO_MANY_REQUESTS, NULL);
    else
        fail(mirror, response->status, response->error);
}

static gboolean
on_event(const json_t *event, gpointer data)
{
    McaMirror *mirror = data;

    if (event == NULL) {
        mirror->opened_at_us = g_get_monotonic_time();
        mirror->refusals = 0;
        notify_if(mirror, mirror->retry.error != NULL);
        mca_retry_recovered(&mirror->retry);
        return TRUE;
    }

    const char *type = mca_json_get_string(event, "type");
    json_t *object = mca_json_get(event, "object");
    const char *version = mca_json_get_string(object, "metadata.resourceVersion");
    if (version == NULL || g_strcmp0(type, "ERROR") == 0) {
        /* Mostly 410: the server no longer has our version. If it is worse, the list will say so. */
        g_debug("the watch was ended with status %d", (int)json_integer_value(mca_json_get(object, "code")));
        g_clear_pointer(&mirror->resume_version, g_free);
        return FALSE;
    }

    mca_string_set(&mirror->resume_version, version);
    if (g_strcmp0(type, "BOOKMARK") != 0)
        notify_if(mirror, mca_replica_take_event(mirror->replica, object, g_strcmp0(type, "DELETED") == 0));
    return TRUE;
}

static void
on_watch_ended(const McaResponse *response, gpointer data)
{
    McaMirror *mirror = data;
    mirror->request = NULL;
    mca_retry_hold_off(&mirror->retry, response->retry_after_s);

    gboolean healthy =
        mirror->opened_at_us != 0 && g_get_monotonic_time() - mirror->opened_at_us >= HEALTHY_WATCH_US;
    if (healthy)
        mca_retry_succeeded(&mirror->retry);

    if (healthy && response->error == NULL)
        mca_retry_now(&mirror->retry);
    else
        take_failure(mirror, response);
}

static void
start_watch(McaMirror *mirror)
{
    g_autofree char *version = g_uri_escape_string(mirror->resume_version, NULL, FALSE);
    g_autofree char *path = g_strconcat(mirror->query, "resourceVersion=", version, NULL);

    mirror->opened_at_us = 0;
    mirror->request =
        mca_api_watch(mirror->api, path, mirror->spec.lasting, on_event, on_watch_ended, mirror);
}

static void on_page(const McaResponse *response, gpointer data);

/* @token is NULL for the first. */
static void
ask_for_page(McaMirror *mirror, const char *token)
{
    g_autoptr(GString) path = g_string_new(mirror->query);

    g_string_append_printf(path, "limit=%u", mirror->page_objects);
    if (token != NULL)
        g_string_append_uri_escaped(g_string_append(path, "&continue="), token, NULL, FALSE);
    mirror->request = mca_api_get(mirror->api, path->str, on_page, mirror);
}

static void
finish_list(McaMirror *mirror, const char *version)
{
    gboolean news = mca_replica_take_list(mirror->replica, mirror->listed, version, mirror->list_mark);

    notify_if(mirror, news || !mirror->synced || mirror->absent_s != 0);
    mirror->synced = TRUE;
    mirror->absent_s = 0;
    g_clear_pointer(&mirror->listed, mca_replica_free);
    mca_string_set(&mirror->resume_version, version);
    start_watch(mirror);
}

static void
on_page(const McaResponse *response, gpointer data)
{
    McaMirror *mirror = data;
    const char *version = mca_json_get_string(response->object, "metadata.resourceVersion");
    const char *token = mca_json_get_string(response->object, "metadata.continue");
    g_autoptr(GError) error = NULL;

    mirror->request = NULL;
    mca_retry_hold_off(&mirror->retry, response->retry_after_s);
    if (response->error != NULL) {
        /* The page may have been too large for us, or for the time allowed. */
        if (response->status == MCA_HTTP_OK)
            mirror->page_objects = MAX(mirror->page_objects / 4, 1);
        take_failure(mirror, response);
        return;
    }
    if (version == NULL) {
        mca_fail(&error, MCA_ERROR_CLUSTER_UNAVAILABLE,
                 "the API server's answer is no list; check `server` in the kubeconfig");
        fail(mirror, response->status, error);
        return;
    }

    size_t i;
    json_t *object;
    json_array_foreach (mca_json_get(response->object, "items"), i, object)
        mca_replica_take_event(mirror->listed, object, FALSE);
    if (token != NULL)
        ask_for_page(mirror, token);
    else
        finish_list(mirror, version);
}

static void
resume(gpointer data)
{
    McaMirror *mirror = data;

    if (mirror->resume_version != NULL) {
        start_watch(mirror);
    } else {
        mirror->listed = mca_replica_new(&mirror->spec);
        mirror->list_mark = mca_replica_mark(mirror->replica);
        ask_for_page(mirror, NULL);
    }
}

static void
add_parameter(GString *query, const char *name, const char *value)
{
    if (value == NULL)
        return;
    g_string_append_printf(query, "%s=", name);
    g_string_append_c(g_string_append_uri_escaped(query, value, NULL, FALSE), '&');
}

static char *
make_query(const McaMirrorSpec *spec)
{
    GString *query = g_string_append_c(g_string_new(spec->path), '?');
    g_autofree char *by_name = spec->name != NULL ? g_strconcat("metadata.name=", spec->name, NULL) : NULL;
    g_autofree char *fields = by_name != NULL ? g_strjoin(",", by_name, spec->field_selector, NULL)
                                              : g_strdup(spec->field_selector);

    add_parameter(query, "fieldSelector", fields);
    add_parameter(query, "labelSelector", spec->label_selector);
    return g_string_free(query, FALSE);
}

McaMirror *
mca_mirror_new(McaApi *api, const McaMirrorSpec *spec)
{
    McaMirror *mirror = g_new(McaMirror, 1);

    *mirror = (McaMirror){
        .api = api,
        .spec = *spec,
        .job = g_strconcat("watching ", spec->what, NULL),
        .query = make_query(spec),
        .page_objects = PAGE_OBJECTS,
    };
    mirror->replica = mca_replica_new(&mirror->spec);
    mirror->retry = (McaRetry){.job = mirror->job, .attempt = resume, .data = mirror};
    mca_retry_now(&mirror->retry);
    return mirror;
}

void
mca_mirror_free(McaMirror *mirror)
{
    if (mirror == NULL)
        return;
    g_clear_pointer(&mirror->request, mca_api_request_cancel);
    g_clear_handle_id(&mirror->notifier, g_source_remove);
    mca_retry_clear(&mirror->retry);
    mca_replica_free(mirror->listed);
    mca_replica_free(mirror->replica);
    g_free(mirror->resume_version);
    g_free(mirror->query);
    g_free(mirror->job);
    g_free(mirror);
}

gboolean
mca_mirror_is_synced(const McaMirror *mirror)
{
    return mirror->synced;
}

gboolean
mca_mirror_is_absent(const McaMirror *mirror)
{
    return mirror->absent_s != 0;
}

gboolean
mca_mirror_is_forbidden(const McaMirror *mirror)
{
    return mca_mirror_is_absent(mirror) && mirror->forbidden;
}

const GError *
mca_mirror_get_error(const McaMirror *mirror)
{
    return mirror->retry.error;
}

void
mca_mirror_wake(McaMirror *mirror)
{
    if (mirror->request == NULL)
        mca_retry_now(&mirror->retry);
}

gpointer
mca_mirror_get(const McaMirror *mirror, const char *key)
{
    return mca_replica_get(mirror->replica, key);
}

GPtrArray *
mca_mirror_list(const McaMirror *mirror)
{
    return mca_replica_list(mirror->replica);
}

guint64
mca_mirror_mark(const McaMirror *mirror)
{
    return mca_replica_mark(mirror->replica);
}

void
mca_mirror_offer(McaMirror *mirror, json_t *object, guint64 mark)
{
    notify_if(mirror, mca_replica_take_answer(mirror->replica, object, mark));
}
