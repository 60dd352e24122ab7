#include "daemon/cluster/events.h"

#include "common/collections.h"
#include "daemon/kube/retry.h"
#include "daemon/kube/timestamp.h"

#include <string.h>

#define OPERATOR_NAMESPACE "openshift-machine-config-operator"
#define DEFAULT_NAMESPACE "default"
#define MAX_TRIES 10
#define HTTP_SERVER_ERROR 500

/* An Event's name follows from what it says. So a repeat finds the first, even after a reboot. */
typedef enum {
    STEP_CREATE,
    STEP_READ, /* by a patch, since Events may be written by those who may not read them */
    STEP_COUNT,
} Step;

typedef struct {
    McaEvent event;
    char *first_time;
    char *last_time;
    gint64 count;
    gint64 stored_count;
    Step step;
    guint tries; /* that the server has answered */
} Entry;

struct McaEvents {
    McaApi *api;
    char *node_name;
    char *uid;
    gboolean no_operator; /* its namespace is absent, or closed to us */
    guint rest_s;         /* 0 unless both namespaces have refused */
    GQueue queue;
    Entry *current; /* or NULL */
    McaApiRequest *request;
    McaRetry retry;
};

static void
entry_free(gpointer data)
{
    Entry *entry = data;
    g_free(entry->event.reason);
    g_free(entry->event.message);
    g_free(entry->first_time);
    g_free(entry->last_time);
    g_free(entry);
}

/* OpenShift's own checks look for OSUpdateStaged in the default namespace. */
static gboolean
goes_to_operator(const McaEvents *events)
{
    return !events->no_operator && !g_str_equal(events->current->event.reason, "OSUpdateStaged");
}

static char *
make_name(const McaEvents *events)
{
    const McaEvent *event = &events->current->event;
    g_autofree char *text = g_strjoin("\n", events->uid, event->reason, event->message, NULL);
    g_autofree char *hash = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);

    /* The first label is enough for people, and leaves room for the hash. */
    return g_strdup_printf("%.*s.%.16s", (int)MIN(strcspn(events->node_name, "."), 63), events->node_name,
                           hash);
}

static json_t *
make_object(const McaEvents *events, const char *name)
{
    const Entry *entry = events->current;

    /* Outside the default namespace, the server takes an Event only about an object of the same namespace. */
    return json_pack(
        "{s:s, s:s, s:{s:s}, s:{s:s, s:s, s:s, s:s, s:s*}, s:{s:s, s:s}, s:s, s:s, s:s, s:s, s:s, "
        "s:I}",
        "apiVersion", "v1", "kind", "Event", "metadata", "name", name, "involvedObject", "apiVersion", "v1",
        "kind", "Node", "name", events->node_name, "uid", events->uid, "namespace",
        goes_to_operator(events) ? OPERATOR_NAMESPACE : NULL, "source", "component", "machineconfigdaemon",
        "host", events->node_name, "type", entry->event.warning ? "Warning" : "Normal", "reason",
        entry->event.reason, "message", entry->event.message, "firstTimestamp", entry->first_time,
        "lastTimestamp", entry->last_time, "count", (json_int_t)entry->count);
}

static void
take_refusal_of_namespace(McaEvents *events)
{
    events->current->step = STEP_CREATE;
    events->no_operator = goes_to_operator(events);
    if (events->no_operator)
        return;
    events->rest_s = mca_retry_next_rest_s(events->rest_s);
    mca_retry_hold_off(&events->retry, events->rest_s);
}

static void
take_answer(McaEvents *events, const McaResponse *response)
{
    Entry *entry = events->current;

    if (response->error == NULL)
        events->rest_s = 0;
    if (response->error == NULL && entry->step == STEP_READ) {
        entry->stored_count =
            CLAMP(json_integer_value(mca_json_get(response->object, "count")), 1, G_MAXINT32);
        entry->step = STEP_COUNT;
    } else if (response->status == MCA_HTTP_CONFLICT) {
        entry->step = STEP_READ;
    } else if (response->status == MCA_HTTP_NOT_FOUND && entry->step != STEP_CREATE) {
        entry->step = STEP_CREATE;
    } else if (response->status == MCA_HTTP_NOT_FOUND || response->status == MCA_HTTP_FORBIDDEN) {
        take_refusal_of_namespace(events);
    } else {
        g_clear_pointer(&events->current, entry_free);
    }
    if (events->current != NULL && ++entry->tries > MAX_TRIES)
        g_clear_pointer(&events->current, entry_free);
}

/* Failures are not logged: the watch of the Node tells of a server that is away. */
static void
on_answer(const McaResponse *response, gpointer data)
{
    McaEvents *events = data;

    events->request = NULL;
    mca_retry_hold_off(&events->retry, response->retry_after_s);
    if (response->status == 0 || response->status == MCA_HTTP_UNAUTHORIZED ||
        response->status == MCA_HTTP_TOO_MANY_REQUESTS || response->status >= HTTP_SERVER_ERROR) {
        if (response->status != 0 && ++events->current->tries > MAX_TRIES)
            g_clear_pointer(&events->current, entry_free);
        mca_retry_failed(&events->retry, NULL);
        return;
    }
    mca_retry_succeeded(&events->retry);
    take_answer(events, response);
    mca_retry_now(&events->retry);
}

static void
send_next(gpointer data)
{
    McaEvents *events = data;

    if (events->current == NULL)
        events->current = g_queue_pop_head(&events->queue);
    const Entry *entry = events->current;
    if (entry == NULL)
        return;

    g_autofree char *name = make_name(events);
    g_autofree char *collection = g_strdup_printf(
        "/api/v1/namespaces/%s/events", goes_to_operator(events) ? OPERATOR_NAMESPACE : DEFAULT_NAMESPACE);
    if (entry->step == STEP_CREATE) {
        g_autoptr(json_t) object = make_object(events, name);
        events->request =
            mca_api_send(events->api, &(McaApiCall){"POST", collection, object}, on_answer, events);
        return;
    }

    g_autofree char *path = mca_api_locate(collection, name, NULL);
    g_autoptr(json_t) patch =
        entry->step == STEP_READ ? json_object()
                                 : json_pack("{s:s, s:I}", "lastTimestamp", entry->last_time, "count",
                                             (json_int_t)MIN(entry->stored_count + entry->count, G_MAXINT32));
    events->request = mca_api_merge_patch(events->api, path, patch, on_answer, events);
}

static void
wake(McaEvents *events)
{
    if (events->uid != NULL && events->request == NULL && events->retry.timer == 0 &&
        events->queue.length > 0)
        mca_retry_now(&events->retry);
}

McaEvents *
mca_events_new(McaApi *api, const char *node_name)
{
    McaEvents *events = g_new(McaEvents, 1);
    *events = (McaEvents){api, g_strdup(node_name), .retry = {"sending Events", send_next, events}};
    return events;
}

void
mca_events_free(McaEvents *events)
{
    g_clear_pointer(&events->request, mca_api_request_cancel);
    mca_retry_clear(&events->retry);
    g_clear_pointer(&events->current, entry_free);
    g_queue_clear_full(&events->queue, entry_free);
    g_free(events->node_name);
    g_free(events->uid);
    g_free(events);
}

void
mca_events_set_node_uid(McaEvents *events, const char *uid)
{
    mca_string_set(&events->uid, uid);
    wake(events);
}

void
mca_events_add(McaEvents *events, const McaEvent *event)
{
    g_autofree char *now = mca_timestamp_now();
    for (GList *link = events->queue.head; link != NULL; link = link->next) {
        Entry *queued = link->data;
        if (g_str_equal(queued->event.reason, event->reason) &&
            g_str_equal(queued->event.message, event->message)) {
            queued->count++;
            mca_string_set(&queued->last_time, now);
            return;
        }
    }

    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){{event->warning, g_strdup(event->reason), g_strdup(event->message)},
                     g_strdup(now),
                     g_strdup(now),
                     .count = 1};
    if (events->queue.length == MCA_MAX_QUEUED_EVENTS)
        entry_free(g_queue_pop_head(&events->queue));
    g_queue_push_tail(&events->queue, entry);
    wake(events);
}

gboolean
mca_events_are_leaving(const McaEvents *events)
{
    return events->uid != NULL && events->retry.failures == 0 && events->rest_s == 0 &&
           (events->current != NULL || events->queue.length > 0);
}
