#include "daemon/cluster/reporter.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/text.h"
#include "daemon/cluster/node-json.h"
#include "daemon/kube/retry.h"

#include <string.h>

/* Conflicts with other writers of the Node that are retried at once, before they count as failures. */
#define MAX_QUICK_CONFLICTS 5

struct McaReporter {
    McaApi *api;
    McaNodeWatch *watch;
    char *path;
    McaReporterFunc progressed;
    gpointer data;

    McaNodeReport report; /* its state is NULL until there is one */
    GStringChunk *strings;
    char *synced_version;
    char *rotation;
    char *side_problem;
    const char *resumed_words; /* or NULL */

    /* The watch may lag, so its word alone never shows that there is nothing to write, or that the node is
     * drained. It takes an answer to a request that was sent after the report was made. */
    guint64 serial;           /* of the report */
    guint64 drain_serial;     /* of the first report with the present drain_for */
    guint64 confirmed_serial; /* of the last report that such an answer has followed */

    McaApiRequest *request;
    guint64 request_serial;
    guint64 request_mark;
    McaNodeStep *request_step; /* what it writes; NULL if it reads */
    gboolean must_read;        /* the last write failed, and may or may not have taken effect */
    guint conflicts;
    McaRetry retry;
};

static McaNodeStep *
next_step(const McaReporter *reporter)
{
    const McaNode *node = mca_node_watch_get(reporter->watch);
    if (node == NULL || reporter->report.state == NULL)
        return NULL;

    McaNodeReport report = reporter->report;
    report.synced_version = reporter->synced_version;
    report.rotation = reporter->rotation;
    report.side_problem = mca_reporter_get_side_problem(reporter);
    return mca_node_next_step(node, &report);
}

static void
log_step(const McaNodeStep *step)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (const McaNodeEdit *edit = step->edits; edit < step->edits + step->edit_count; edit++) {
        g_autofree char *value = mca_text_printable(edit->value != NULL ? edit->value : "(deleted)");
        g_string_append_printf(text, " %s=%s", mca_node_key_name(edit->key), value);
    }
    g_message("annotated the Node:%s", text->str);
}

/* An admission webhook can accept a patch and undo it. Writing again at once would never end. */
static gboolean
check_written(const McaNodeStep *step, const McaNode *node, GError **error)
{
    for (const McaNodeEdit *edit = step->edits; edit < step->edits + step->edit_count; edit++)
        if (g_strcmp0(node->annotations[edit->key], edit->value) != 0)
            return mca_fail(error, MCA_ERROR_CLUSTER_UNAVAILABLE,
                            "the API server did not keep the annotation %s; check its admission rules",
                            mca_node_key_name(edit->key));
    return TRUE;
}

static gboolean
take_answer(McaReporter *reporter, const McaResponse *response, const McaNodeStep *written, GError **error)
{
    if (response->error != NULL) {
        g_propagate_error(error, g_error_copy(response->error));
        return FALSE;
    }
    g_autoptr(McaNode) node = mca_node_from_json(response->object, error);
    if (node == NULL || (written != NULL && !check_written(written, node, error)))
        return FALSE;

    if (written != NULL) {
        log_step(written);
        reporter->conflicts = 0;
        mca_retry_succeeded(&reporter->retry);
    }
    reporter->confirmed_serial = reporter->request_serial;
    mca_node_watch_offer(reporter->watch, response->object, reporter->request_mark);
    return TRUE;
}

static void
on_answer(const McaResponse *response, gpointer data)
{
    McaReporter *reporter = data;
    g_autoptr(McaNodeStep) written = g_steal_pointer(&reporter->request_step);
    g_autoptr(GError) error = NULL;

    reporter->request = NULL;
    mca_retry_hold_off(&reporter->retry, response->retry_after_s);
    reporter->must_read = !take_answer(reporter, response, written, &error);
    if (error == NULL ||
        (response->status == MCA_HTTP_CONFLICT && ++reporter->conflicts <= MAX_QUICK_CONFLICTS))
        mca_retry_now(&reporter->retry);
    else
        mca_retry_failed(&reporter->retry, error);
    reporter->progressed(reporter->data);
}

static void
advance(gpointer data)
{
    McaReporter *reporter = data;
    g_autoptr(McaNodeStep) step = next_step(reporter);
    if (step == NULL || reporter->request != NULL)
        return;

    reporter->request_serial = reporter->serial;
    reporter->request_mark = mca_node_watch_mark(reporter->watch);
    if (step->edit_count > 0 && !reporter->must_read) {
        g_autoptr(json_t) patch = mca_node_step_to_patch(step, mca_node_watch_get(reporter->watch));
        reporter->request_step = g_steal_pointer(&step);
        reporter->request = mca_api_merge_patch(reporter->api, reporter->path, patch, on_answer, reporter);
    } else if (reporter->must_read || reporter->confirmed_serial != reporter->serial) {
        reporter->request = mca_api_get(reporter->api, reporter->path, on_answer, reporter);
    } else if (reporter->retry.error != NULL) {
        mca_retry_succeeded(&reporter->retry);
        reporter->progressed(reporter->data);
    }
}

McaReporter *
mca_reporter_new(McaApi *api, McaNodeWatch *watch, const char *node_name, McaReporterFunc progressed,
                 gpointer data)
{
    McaReporter *reporter = g_new(McaReporter, 1);

    *reporter = (McaReporter){
        .api = api,
        .watch = watch,
        .path = mca_api_locate(MCA_NODES_PATH, node_name, NULL),
        .progressed = progressed,
        .data = data,
        .retry = {"annotating the Node", advance, reporter},
    };
    return reporter;
}

void
mca_reporter_free(McaReporter *reporter)
{
    if (reporter == NULL)
        return;
    g_clear_pointer(&reporter->request, mca_api_request_cancel);
    mca_retry_clear(&reporter->retry);
    mca_node_step_free(reporter->request_step);
    g_clear_pointer(&reporter->strings, g_string_chunk_free);
    g_free(reporter->synced_version);
    g_free(reporter->rotation);
    g_free(reporter->side_problem);
    g_free(reporter->path);
    g_free(reporter);
}

static gboolean
reports_equal(const McaNodeReport *a, const McaNodeReport *b)
{
    return g_strcmp0(a->state, b->state) == 0 && g_strcmp0(a->reason, b->reason) == 0 &&
           g_strcmp0(a->config, b->config) == 0 && g_strcmp0(a->image, b->image) == 0 &&
           g_strcmp0(a->drain_for, b->drain_for) == 0 && a->rebooting == b->rebooting &&
           g_strcmp0(a->desired, b->desired) == 0 && g_strcmp0(a->desired_image, b->desired_image) == 0 &&
           g_strcmp0(a->waiting_for, b->waiting_for) == 0 && a->wants_slot == b->wants_slot &&
           g_strcmp0(a->finalize_error, b->finalize_error) == 0;
}

static const char *
keep(GStringChunk *strings, const char *text)
{
    return text != NULL ? g_string_chunk_insert(strings, text) : NULL;
}

void
mca_reporter_set(McaReporter *reporter, const McaNodeReport *report)
{
    if (reports_equal(&reporter->report, report))
        return;

    reporter->serial++;
    if (g_strcmp0(reporter->report.drain_for, report->drain_for) != 0)
        reporter->drain_serial = reporter->serial;

    g_clear_pointer(&reporter->strings, g_string_chunk_free);
    reporter->strings = g_string_chunk_new(1);
    reporter->report = (McaNodeReport){
        .state = keep(reporter->strings, report->state),
        .reason = keep(reporter->strings, report->reason),
        .config = keep(reporter->strings, report->config),
        .image = keep(reporter->strings, report->image),
        .drain_for = keep(reporter->strings, report->drain_for),
        .rebooting = report->rebooting,
        .alone = report->alone,
        .desired = keep(reporter->strings, report->desired),
        .desired_image = keep(reporter->strings, report->desired_image),
        .waiting_for = keep(reporter->strings, report->waiting_for),
        .wants_slot = report->wants_slot,
        .finalize_error = keep(reporter->strings, report->finalize_error),
    };
    mca_reporter_wake(reporter);
}

void
mca_reporter_set_certificates(McaReporter *reporter, const char *version, const char *rotation,
                              const char *problem)
{
    mca_string_set(&reporter->synced_version, version);
    mca_string_set(&reporter->rotation, rotation);
    mca_string_set(&reporter->side_problem, problem);
    reporter->resumed_words = NULL;
    mca_reporter_wake(reporter);
}

void
mca_reporter_resume_side_problem(McaReporter *reporter, const char *words)
{
    reporter->resumed_words = words;
}

const char *
mca_reporter_get_side_problem(const McaReporter *reporter)
{
    const McaNode *node = mca_node_watch_get(reporter->watch);
    if (reporter->resumed_words == NULL || node == NULL)
        return reporter->side_problem;

    const char *reason = mca_node_get(node, MCA_NODE_REASON);
    return reason != NULL && strstr(reason, reporter->resumed_words) != NULL ? reason : NULL;
}

void
mca_reporter_wake(McaReporter *reporter)
{
    /* The answer to a request that is under way decides when the next goes out. */
    if (reporter->request == NULL)
        mca_retry_now(&reporter->retry);
}

gboolean
mca_reporter_is_reported(const McaReporter *reporter)
{
    if (reporter->report.state == NULL)
        return TRUE;
    g_autoptr(McaNodeStep) step = next_step(reporter);
    return step != NULL && step->reported && reporter->confirmed_serial == reporter->serial;
}

gboolean
mca_reporter_is_drained(const McaReporter *reporter)
{
    g_autoptr(McaNodeStep) step = next_step(reporter);
    return step != NULL && step->drained && reporter->confirmed_serial >= reporter->drain_serial;
}

const GError *
mca_reporter_get_error(const McaReporter *reporter)
{
    return reporter->retry.error;
}
