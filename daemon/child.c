#include "daemon/child.h"

#include "common/error.h"
#include "daemon/host/fd.h"

#include <errno.h>
#include <glib-unix.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHUNK_BYTES 4096

struct McaChild {
    McaChildFunc ended; /* NULL once it is cancelled */
    gpointer data;
    guint timeout_s;
    gsize max_output_bytes;

    GPid pid;
    int output_fd;
    GByteArray *output;
    guint reader; /* 0 once we only wait for the exit */
    guint deadline;
    GError *error;
};

static void
on_reaped(GPid pid, int status, gpointer data)
{
    McaChild *child = data;
    g_autoptr(GBytes) output = g_byte_array_free_to_bytes(child->output);
    g_autoptr(GError) error = child->error;
    McaChildFunc ended = child->ended;
    gpointer ended_data = child->data;

    g_clear_handle_id(&child->deadline, g_source_remove);
    g_free(child);
    if (error == NULL && WIFSIGNALED(status))
        mca_fail(&error, MCA_ERROR_HOST, "died of signal %d", WTERMSIG(status));
    else if (error == NULL && WEXITSTATUS(status) != 0)
        mca_fail(&error, MCA_ERROR_HOST, "exited with status %d", WEXITSTATUS(status));
    if (ended != NULL)
        ended(output, error, ended_data);
}

/* It is not reaped any sooner, so that its group's id cannot become another's while we may signal it. */
static void
stop_reading(McaChild *child)
{
    if (child->reader == 0)
        return;
    g_clear_handle_id(&child->reader, g_source_remove);
    close(child->output_fd);
    g_child_watch_add(child->pid, on_reaped, child);
}

static void
stop(McaChild *child)
{
    (void)kill(-child->pid, SIGKILL);
    g_clear_handle_id(&child->deadline, g_source_remove);
    stop_reading(child);
}

static gboolean
on_output(int fd, GIOCondition condition, gpointer data)
{
    McaChild *child = data;
    guint8 chunk[CHUNK_BYTES];
    gssize size = read(fd, chunk, sizeof chunk);

    if (size > 0 && child->output->len + (gsize)size > child->max_output_bytes) {
        mca_fail(&child->error, MCA_ERROR_HOST, "wrote more than %zu bytes", child->max_output_bytes);
        stop(child);
    } else if (size > 0) {
        g_byte_array_append(child->output, chunk, size);
    } else if (size == 0 || errno != EINTR) {
        stop_reading(child);
    }
    return G_SOURCE_CONTINUE;
}

static gboolean
on_deadline(gpointer data)
{
    McaChild *child = data;
    mca_fail(&child->error, MCA_ERROR_HOST, "did not end within %u s", child->timeout_s);
    stop(child);
    return G_SOURCE_REMOVE;
}

static void
set_up(gpointer unused)
{
    (void)setsid();
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_DFL);
}

static GStrv
make_environment(const char *const *additions)
{
    GStrv environment = g_environ_unsetenv(g_get_environ(), "NOTIFY_SOCKET");

    for (; additions != NULL && *additions != NULL; additions++) {
        g_auto(GStrv) parts = g_strsplit(*additions, "=", 2);
        environment = g_environ_setenv(environment, parts[0], parts[1], TRUE);
    }
    return environment;
}

McaChild *
mca_child_start(const McaChildSpec *spec, McaChildFunc ended, gpointer data, GError **error)
{
    g_auto(GStrv) environment = make_environment(spec->environment);
    g_auto(McaFd) input = mca_fd_new_in_memory("input", spec->input);
    if (input < 0)
        return mca_null(mca_fail_errno(error, "could not be given its input"));

    GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH | G_SPAWN_CLOEXEC_PIPES |
                        (spec->quiet ? G_SPAWN_STDERR_TO_DEV_NULL : 0);
    McaChild started = {ended, data, spec->timeout_s, spec->max_output_bytes};
    if (!g_spawn_async_with_pipes_and_fds(NULL, spec->argv, (const char *const *)environment, flags, set_up,
                                          NULL, input, -1, -1, NULL, NULL, 0, &started.pid, NULL,
                                          &started.output_fd, NULL, error))
        return mca_null(mca_prefix_error(error, "did not start"));

    McaChild *child = g_memdup2(&started, sizeof started);
    child->output = g_byte_array_new();
    child->reader = g_unix_fd_add(child->output_fd, G_IO_IN | G_IO_HUP, on_output, child);
    child->deadline = g_timeout_add_seconds(spec->timeout_s, on_deadline, child);
    return child;
}

void
mca_child_cancel(McaChild *child)
{
    child->ended = NULL;
    stop(child);
}
