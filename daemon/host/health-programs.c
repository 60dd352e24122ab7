#include "common/collections.h"
#include "daemon/host/health.h"
#include "daemon/host/locate.h"

#include <gio/gio.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const directories[] = {"/etc/mcagent/health.d", "/etc/greenboot/check/required.d",
                                          "/usr/lib/greenboot/check/required.d"};

/* A group of its own, so that what it has started can be ended with it. */
static void
set_up_child(gpointer unused)
{
    (void)setpgid(0, 0);
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGHUP, SIG_DFL);
    /* Our standard output may be JSON, or the line to the service. */
    (void)dup2(STDERR_FILENO, STDOUT_FILENO);
}

static GSubprocess *
start(McaHost *host, const char *path, GError **error)
{
    g_autofree char *program = mca_host_locate(host, path, error);
    g_autofree char *etc = program != NULL ? mca_host_locate(host, "/etc", error) : NULL;
    if (etc == NULL)
        return NULL;

    g_autofree char *root = g_path_get_dirname(etc);
    g_autoptr(GSubprocessLauncher) launcher = g_subprocess_launcher_new(G_SUBPROCESS_FLAGS_NONE);
    g_subprocess_launcher_setenv(launcher, "MCAGENT_ROOT", root, TRUE);
    g_subprocess_launcher_unsetenv(launcher, "NOTIFY_SOCKET");
    g_subprocess_launcher_set_child_setup(launcher, set_up_child, NULL, NULL);
    return g_subprocess_launcher_spawn(launcher, error, program, NULL);
}

static void
on_end(GObject *process, GAsyncResult *result, gpointer ended)
{
    *(gboolean *)ended = TRUE;
}

static gboolean
on_limit(gpointer cancellable)
{
    g_cancellable_cancel(cancellable);
    return G_SOURCE_CONTINUE;
}

/* Returns whether it ended in time. One that is stuck in the kernel is not waited for. */
static gboolean
wait_or_kill(GSubprocess *process, guint limit_s)
{
    g_autoptr(GCancellable) cancellable = g_cancellable_new();
    guint timer = g_timeout_add(limit_s * 1000, on_limit, cancellable);
    gboolean ended = FALSE;

    g_subprocess_wait_async(process, cancellable, on_end, &ended);
    while (!ended)
        g_main_context_iteration(NULL, TRUE);
    g_source_remove(timer);

    const char *id = g_subprocess_get_identifier(process);
    if (id != NULL)
        (void)kill(-(pid_t)g_ascii_strtoll(id, NULL, 10), SIGKILL);
    return id == NULL;
}

/* What a check prints may be secret, so it goes to the log alone. */
static void
run(McaHost *host, const char *path, guint limit_s, GPtrArray *checks)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *name = g_strconcat("check ", path, NULL);
    g_autoptr(GSubprocess) process = start(host, path, &error);

    if (process == NULL)
        mca_checks_add(checks, name, MCA_HEALTH_BAD, "cannot be run: %s", error->message);
    else if (!wait_or_kill(process, limit_s))
        mca_checks_add(checks, name, MCA_HEALTH_BAD, "does not end within %u s", limit_s);
    else if (g_subprocess_get_if_signaled(process))
        mca_checks_add(checks, name, MCA_HEALTH_BAD, "is killed by signal %d",
                       g_subprocess_get_term_sig(process));
    else
        mca_checks_add(checks, name, g_subprocess_get_successful(process) ? MCA_HEALTH_GOOD : MCA_HEALTH_BAD,
                       "exits with status %d; its output is in the agent's log",
                       g_subprocess_get_exit_status(process));
}

static gboolean
is_executable(McaTree *tree, const char *path)
{
    g_autoptr(McaInode) inode = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, NULL);
    return inode != NULL && inode->type == MCA_INODE_FILE && (inode->mode & S_IXUSR) != 0;
}

void
mca_health_check_programs(McaHost *host, guint limit_s, GPtrArray *checks)
{
    for (gsize i = 0; i < G_N_ELEMENTS(directories); i++) {
        g_autoptr(GError) error = NULL;
        g_autoptr(GPtrArray) names = mca_tree_list_following(&host->disk->tree, directories[i], &error);
        if (names == NULL) {
            mca_checks_add(checks, directories[i], MCA_HEALTH_BAD, "cannot be read: %s", error->message);
            continue;
        }

        MCA_FOREACH (const char, name, names) {
            g_autofree char *path = g_build_filename(directories[i], name, NULL);
            if (name[0] != '.' && !g_str_has_suffix(name, "~") && is_executable(&host->disk->tree, path))
                run(host, path, limit_s, checks);
        }
    }
}
