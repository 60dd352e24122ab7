#include "daemon/host/program.h"

#include "common/error.h"
#include "common/text.h"

#include <gio/gio.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

#define MAX_GRACE_MS 10000
#define MAX_COMPLAINT_BYTES 2000

typedef struct {
    GSubprocess *process;
    GCancellable *cancel;
    GAsyncResult *result;
    gboolean late;
} Child;

/* At SIGINT, rpm-ostree cancels its transaction. Without that, the transaction would go on in the daemon. */
static void
interrupt_with_parent(gpointer unused)
{
    (void)signal(SIGINT, SIG_DFL);
    (void)prctl(PR_SET_PDEATHSIG, SIGINT);
}

static GSubprocess *
spawn(const char *const *argv, const char *const *environment, GError **error)
{
    g_autoptr(GSubprocessLauncher) launcher =
        g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_STDOUT_PIPE | G_SUBPROCESS_FLAGS_STDERR_PIPE);
    g_subprocess_launcher_set_child_setup(launcher, interrupt_with_parent, NULL, NULL);
    g_subprocess_launcher_unsetenv(launcher, "NOTIFY_SOCKET");
    for (; *environment != NULL; environment++) {
        g_auto(GStrv) pair = g_strsplit(*environment, "=", 2);
        g_subprocess_launcher_setenv(launcher, pair[0], pair[1], TRUE);
    }

    g_autoptr(GError) cause = NULL;
    GSubprocess *process = g_subprocess_launcher_spawnv(launcher, argv, &cause);
    return process != NULL ? process
                           : mca_null(mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE, "%s; install it",
                                               cause->message));
}

static void
on_done(GObject *source, GAsyncResult *result, gpointer data)
{
    ((Child *)data)->result = g_object_ref(result);
}

static gboolean
on_limit(gpointer data)
{
    Child *child = data;
    child->late = TRUE;
    g_subprocess_send_signal(child->process, SIGINT);
    return G_SOURCE_REMOVE;
}

/* Its own children may still hold the pipes, so their end is not waited for. */
static gboolean
on_grace_over(gpointer data)
{
    Child *child = data;
    g_subprocess_force_exit(child->process);
    g_cancellable_cancel(child->cancel);
    return G_SOURCE_REMOVE;
}

static void
add_timer(GMainContext *context, guint delay_ms, GSourceFunc function, Child *child)
{
    g_autoptr(GSource) timer = g_timeout_source_new(delay_ms);
    g_source_set_callback(timer, function, child, NULL);
    g_source_attach(timer, context);
}

static void
await(Child *child, guint limit_ms)
{
    g_autoptr(GMainContext) context = g_main_context_new();
    g_main_context_push_thread_default(context);
    add_timer(context, limit_ms, on_limit, child);
    add_timer(context, limit_ms + MIN(limit_ms, MAX_GRACE_MS), on_grace_over, child);
    g_subprocess_communicate_async(child->process, NULL, child->cancel, on_done, child);
    /* After a cancellation, the reads that were under way have yet to end. */
    while (child->result == NULL || g_main_context_pending(context))
        g_main_context_iteration(context, TRUE);
    g_main_context_pop_thread_default(context);
}

static gboolean
complain(GSubprocess *process, GBytes *complaint, GError **error)
{
    g_autofree char *text = g_strstrip(g_strdelimit(mca_text_from_bytes(complaint), "\n", ' '));
    /* Warnings come before, and a long error has its cause at the end. */
    const char *start = strstr(text, "error: ");
    start = start != NULL ? start + strlen("error: ") : text;
    start += strlen(start) - MIN(strlen(start), MAX_COMPLAINT_BYTES);
    if (*start != '\0')
        return mca_fail(error, MCA_ERROR_HOST, "%s", start);
    if (g_subprocess_get_if_signaled(process))
        return mca_fail(error, MCA_ERROR_HOST, "it died of signal %d", g_subprocess_get_term_sig(process));
    return mca_fail(error, MCA_ERROR_HOST, "its exit status is %d", g_subprocess_get_exit_status(process));
}

GBytes *
mca_program_run(const char *const *argv, const char *const *environment, guint limit_ms, GError **error)
{
    g_autoptr(GSubprocess) process = spawn(argv, environment, error);
    if (process == NULL)
        return NULL;

    g_autoptr(GCancellable) cancel = g_cancellable_new();
    Child child = {.process = process, .cancel = cancel};
    await(&child, limit_ms);
    g_autoptr(GAsyncResult) result = child.result;
    if (child.late)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "it was stopped at its time limit of %g s", limit_ms / 1000.0));

    g_autoptr(GBytes) output = NULL;
    g_autoptr(GBytes) complaint = NULL;
    if (!g_subprocess_communicate_finish(process, result, &output, &complaint, error))
        return NULL;
    return g_subprocess_get_successful(process) ? g_steal_pointer(&output)
                                                : mca_null(complain(process, complaint, error));
}
