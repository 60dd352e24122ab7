#include "daemon/service/worker.h"

#include "common/limits.h"
#include "daemon/source/skew.h"
#include "policy/plan/installed.h"

#include <errno.h>
#include <gio/gio.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

/* Each thing that a worker waits for has its own limit. This one is for what nobody foresaw. A pull that
 * advances puts it off, since a layer that is cut short starts again from its first byte. */
#define DEADLINE_S (4 * 3600)

struct McaWorker {
    GSubprocess *process;
    GDataInputStream *output;
    guint deadline;
    McaState *result;
    McaWorkerFunc func;
    gpointer data;
};

/* The order goes through memory, since a config holds secrets and arguments are public. */
static int
write_order(const McaOrder *order, GError **error)
{
    const McaClusterTarget *target = order->target;
    g_autoptr(json_t) head =
        json_pack("{s:b, s:b, s:i, s:s?}", "finishOnly", order->finish_only, "lookUpTags",
                  order->look_up_tags, "drift", (int)order->drift, "drainedFor", order->drained_for);
    json_object_set_new(head, "needsSlot", json_boolean(order->needs_slot));
    if (order->slot_for != NULL)
        json_object_update_new(head, json_pack("{s:s, s:s?}", "slotFor", order->slot_for->config,
                                               "slotForImage", order->slot_for->image));
    if (target != NULL)
        json_object_set_new(head, "target",
                            json_pack("{s:s?, s:s?, s:O*}", "name", target->name, "image", target->image,
                                      "policy", target->policy));
    if (target != NULL && target->revision != NULL)
        json_object_set_new(head, "objects",
                            json_pack("{s:s, s:s?, s:s?}", "revision", target->revision, "pool", target->pool,
                                      "retry", target->retry));
    if (target != NULL && target->error != NULL) {
        g_autofree char *message = g_utf8_make_valid(target->error->message, -1);
        json_object_set_new(
            head, "error",
            json_pack("{s:s, s:s}", "code", mca_error_name(target->error), "message", message));
    }

    g_autoptr(GBytes) line = mca_json_dump(head, JSON_COMPACT);
    g_auto(McaFd) fd = memfd_create("order", MFD_CLOEXEC);
    if (fd < 0 || !mca_fd_write_all(fd, line) ||
        (target != NULL && target->manifest != NULL && !mca_fd_write_all(fd, target->manifest)) ||
        lseek(fd, 0, SEEK_SET) < 0) {
        mca_fail_errno(error, "writing the worker's order");
        return -1;
    }
    return mca_fd_steal(&fd);
}

static void
on_exit_status(GObject *process, GAsyncResult *result, gpointer data)
{
    McaWorker *worker = data;
    g_autoptr(GError) error = NULL;
    McaState *state = worker->result;

    if (!g_subprocess_wait_check_finish(worker->process, result, &error) || state == NULL) {
        g_clear_pointer(&state, mca_state_free);
        state = mca_state_new();
        mca_findings_refuse(state->findings, MCA_ERROR_HOST,
                            "the worker ended early (%s); the next pass recovers",
                            error != NULL ? error->message : "with no result");
    }

    McaWorkerFunc func = worker->func;
    gpointer func_data = worker->data;
    g_clear_handle_id(&worker->deadline, g_source_remove);
    g_object_unref(worker->output);
    g_object_unref(worker->process);
    g_free(worker);
    func(state, TRUE, func_data);
}

static gboolean
on_deadline(gpointer data)
{
    McaWorker *worker = data;
    worker->deadline = 0;
    g_warning("the worker has run for %d hours, and is stopped", DEADLINE_S / 3600);
    mca_worker_kill(worker);
    return G_SOURCE_REMOVE;
}

/* A line is one letter, P for progress or R for the result, and a state. */
static void
on_line(GObject *stream, GAsyncResult *result, gpointer data)
{
    McaWorker *worker = data;
    gsize length;
    g_autofree char *line = g_data_input_stream_read_line_finish(worker->output, result, &length, NULL);
    if (line == NULL) {
        g_subprocess_wait_check_async(worker->process, NULL, on_exit_status, worker);
        return;
    }

    g_autoptr(GBytes) bytes = length > 0 ? g_bytes_new_static(line + 1, length - 1) : NULL;
    McaState *state = bytes != NULL ? mca_state_parse(bytes, NULL) : NULL;
    if (state != NULL && state->pull.image != NULL) {
        g_clear_handle_id(&worker->deadline, g_source_remove);
        worker->deadline = g_timeout_add_seconds(DEADLINE_S, on_deadline, worker);
    }
    if (state != NULL && line[0] == 'R' && worker->result == NULL)
        worker->result = state;
    else if (state != NULL)
        worker->func(state, FALSE, worker->data);
    g_data_input_stream_read_line_async(worker->output, G_PRIORITY_DEFAULT, NULL, on_line, worker);
}

void
mca_worker_kill(McaWorker *worker)
{
    g_subprocess_force_exit(worker->process);
}

static void
die_with_parent(gpointer unused)
{
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
}

GSubprocess *
mca_worker_spawn(const char *step, const char *const *arguments, int input, GError **error)
{
    /* By descriptor, so that the worker is this release even if an update has replaced the file. */
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add(builder, "/proc/self/exe");
    g_strv_builder_add(builder, step);
    for (; *arguments != NULL; arguments++)
        g_strv_builder_add(builder, *arguments);
    g_auto(GStrv) argv = g_strv_builder_end(builder);

    g_autoptr(GSubprocessLauncher) launcher = g_subprocess_launcher_new(
        G_SUBPROCESS_FLAGS_STDOUT_PIPE | (input < 0 ? G_SUBPROCESS_FLAGS_STDIN_PIPE : 0));
    if (input >= 0)
        g_subprocess_launcher_take_stdin_fd(launcher, input);
    g_subprocess_launcher_unsetenv(launcher, "NOTIFY_SOCKET");
    g_subprocess_launcher_set_child_setup(launcher, die_with_parent, NULL, NULL);
    return g_subprocess_launcher_spawnv(launcher, (const char *const *)argv, error);
}

McaWorker *
mca_worker_start(const char *const *arguments, const McaOrder *order, McaWorkerFunc func, gpointer data,
                 GError **error)
{
    int input = write_order(order, error);
    if (input < 0)
        return NULL;

    GSubprocess *process = mca_worker_spawn("--step=worker", arguments, input, error);
    if (process == NULL)
        return mca_null(mca_prefix_error(error, "starting the worker"));

    McaWorker *worker = g_new(McaWorker, 1);
    *worker = (McaWorker){process,
                          g_data_input_stream_new(g_subprocess_get_stdout_pipe(process)),
                          g_timeout_add_seconds(DEADLINE_S, on_deadline, worker),
                          NULL,
                          func,
                          data};
    g_data_input_stream_read_line_async(worker->output, G_PRIORITY_DEFAULT, NULL, on_line, worker);
    return worker;
}

static void
send_state(const McaState *state, gpointer letter)
{
    g_autoptr(GBytes) mark = g_bytes_new_static(letter, 1);
    g_autoptr(GBytes) line = mca_state_serialize(state);

    /* If the service is gone, the state is still on disk. */
    (void)(mca_fd_write_all(STDOUT_FILENO, mark) && mca_fd_write_all(STDOUT_FILENO, line));
}

static McaRequest *
make_request(const McaSource *source, const json_t *head, GBytes *manifest)
{
    if (json_is_true(json_object_get(head, "finishOnly")))
        return NULL;
    if (json_object_get(head, "target") == NULL)
        return mca_source_read_manifests(source, TRUE);

    const char *message = mca_json_get_string(head, "error.message");
    g_autoptr(GError) error =
        message != NULL
            ? g_error_new_literal(MCA_ERROR, mca_error_from_name(mca_json_get_string(head, "error.code")),
                                  message)
            : NULL;
    McaRequest *request = mca_source_read_cluster_target(
        source, &(McaClusterTarget){(char *)mca_json_get_string(head, "target.name"),
                                    (char *)mca_json_get_string(head, "target.image"), manifest, error,
                                    mca_json_get(head, "target.policy"),
                                    .revision = (char *)mca_json_get_string(head, "objects.revision"),
                                    .pool = (char *)mca_json_get_string(head, "objects.pool"),
                                    .retry = (char *)mca_json_get_string(head, "objects.retry")});
    /* On a drained node it is not worth the time, unless the pass before the drain had something to say. */
    if (!mca_source_is_self_rollout(source) &&
        (mca_json_get(head, "drainedFor") == NULL ||
         mca_installed_has(&source->host->disk->tree, MCA_SKEW_REPORT)))
        mca_skew_report(source, request, TRUE);
    return request;
}

int
mca_worker_main(const McaSource *source)
{
    /* Or ps and the journal would call this process "exe". */
    (void)prctl(PR_SET_NAME, "mcagent");
    program_invocation_short_name = "mcagent";
    /* Under --once, the terminal may hang up because of the very update that has to be taken back. */
    (void)signal(SIGHUP, SIG_IGN);

    g_autoptr(GBytes) order = mca_fd_read_all(STDIN_FILENO, MCA_MAX_MANIFEST_BYTES);
    gsize size = 0;
    const char *data = order != NULL ? g_bytes_get_data(order, &size) : NULL;
    const char *end = size > 0 ? memchr(data, '\n', size) : NULL;
    g_autoptr(json_t) head = end != NULL ? json_loadb(data, end - data, 0, NULL) : NULL;
    if (head == NULL) {
        g_warning("the worker has no order; only the service starts it");
        return EXIT_FAILURE;
    }

    g_autoptr(GBytes) manifest = g_bytes_new_from_bytes(order, end + 1 - data, size - (end + 1 - data));
    g_autoptr(McaRequest) request = make_request(source, head, manifest);
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    options.drift = json_integer_value(json_object_get(head, "drift"));
    options.look_up_tags = json_is_true(json_object_get(head, "lookUpTags"));
    options.supervised = TRUE;
    options.drained_for = mca_json_get_string(head, "drainedFor");
    options.needs_slot = json_is_true(json_object_get(head, "needsSlot"));
    options.slot_for =
        (McaGoal){mca_json_get_string(head, "slotFor"), mca_json_get_string(head, "slotForImage")};
    options.progress = send_state;
    options.progress_data = "P";

    g_autoptr(McaState) state = mca_engine_run(source->host, request, &options);
    send_state(state, "R");
    return EXIT_SUCCESS;
}
