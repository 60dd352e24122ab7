/* Pulling and staging: the progress that is stored, and the restraint that spares the workloads. */
#include "common/collections.h"
#include "daemon/engine/pass.h"

#define REPORT_INTERVAL_US (2 * G_TIME_SPAN_SECOND)
#define MAX_BURST_US (100 * G_TIME_SPAN_MILLISECOND) /* of unused bandwidth that can be made up for */

typedef struct {
    McaPass *pass;
    McaProgress outer; /* the caller's */
    McaRestraint restraint;
    gint64 next_report_us;
    guint64 paced_bytes;
    gint64 paced_until_us; /* when those may all have arrived */
} Pulling;

/* Nothing is read meanwhile, so TCP holds the sender back. The count falls where a pull or a layer starts
 * anew.
 */
static void
pace(Pulling *pulling, guint64 done_bytes)
{
    gint64 now = g_get_monotonic_time();
    gint64 arrived = (gint64)(done_bytes - MIN(pulling->paced_bytes, done_bytes));

    pulling->paced_bytes = done_bytes;
    pulling->paced_until_us = MAX(pulling->paced_until_us, now - MAX_BURST_US) +
                              arrived * G_USEC_PER_SEC / 1024 / pulling->restraint.pull_kib_per_s;
    if (pulling->paced_until_us > now)
        g_usleep(pulling->paced_until_us - now);
}

static void
on_progress(gpointer data, const char *image, guint64 done_bytes, guint64 total_bytes)
{
    Pulling *pulling = data;
    McaPull *pull = &pulling->pass->state->pull;

    if (pulling->outer.report != NULL)
        pulling->outer.report(pulling->outer.data, image, done_bytes, total_bytes);
    if (done_bytes > 0 && g_get_monotonic_time() >= pulling->next_report_us) {
        mca_string_set(&pull->image, image);
        pull->done_bytes = done_bytes;
        pull->total_bytes = total_bytes;
        mca_pass_enter(pulling->pass, MCA_PHASE_PREPARE);
        pulling->next_report_us = g_get_monotonic_time() + REPORT_INTERVAL_US;
    }
    if (pulling->restraint.pull_kib_per_s > 0)
        pace(pulling, done_bytes);
}

/* Staging may be repeated after the drain, and a first boot has no workloads yet. */
static gboolean
is_urgent(const McaPass *pass)
{
    return pass->state->drain || pass->options.health.before_kubelet ||
           pass->request->target->way_back != NULL;
}

McaDeployment *
mca_pass_pull_and_stage(McaPass *pass, McaFindings *findings)
{
    McaOs *os = pass->host->os;
    Pulling pulling = {pass, os->progress, is_urgent(pass) ? (McaRestraint){0} : pass->options.restraint};

    os->progress = (McaProgress){on_progress, &pulling};
    os->idle_s = pulling.restraint.idle_s;
    /* Registry settings that arrive with this config already count for its pull. */
    McaDeployment *staged = os->class->stage_locked(os, pass->plan->os, pass->plan->result, findings);
    os->progress = pulling.outer;
    g_clear_pointer(&pass->state->pull.image, g_free);
    return staged;
}
