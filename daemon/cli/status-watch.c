/* mcagent status --watch. It sleeps on inotify, and prints what is new. */
#include "common/collections.h"
#include "common/paths.h"
#include "daemon/cli/print.h"
#include "daemon/cli/status.h"
#include "daemon/host/state-dir.h"
#include "daemon/source/watch.h"

#include <glib-unix.h>
#include <signal.h>
#include <unistd.h>

/* The state is replaced in one step, so there is nothing to wait for. */
#define QUIET_MS 0
#define PATIENCE_MS 100

typedef struct {
    const McaInvocation *invocation;
    GMainLoop *loop;
    McaWatch *watch;
    McaState *shown; /* or NULL */
    GError *error;
} Watching;

static gboolean
has_same_activity(const McaState *a, const McaState *b)
{
    return a->phase == b->phase && g_str_equal(mca_state_get_name(a), mca_state_get_name(b)) &&
           a->findings->problems->len == b->findings->problems->len &&
           a->pull.done_bytes == b->pull.done_bytes && g_strcmp0(a->waiting_for, b->waiting_for) == 0;
}

static gboolean
has_same_message(gconstpointer a, gconstpointer b)
{
    return g_str_equal(((const GError *)a)->message, ((const GError *)b)->message);
}

static McaFindings *
find_new_findings(const McaFindings *before, const McaFindings *now)
{
    McaFindings *news = mca_findings_new();

    MCA_FOREACH (const char, warning, now->warnings)
        if (!g_ptr_array_find_with_equal_func(before->warnings, warning, g_str_equal, NULL))
            mca_findings_warn(news, "%s", warning);
    MCA_FOREACH (const GError, problem, now->problems)
        if (!g_ptr_array_find_with_equal_func(before->problems, problem, has_same_message, NULL))
            mca_findings_add_error(news, problem);
    return news;
}

static gboolean
is_another(const McaUpdateRecord *before, const McaUpdateRecord *now)
{
    return now != NULL &&
           (before == NULL || !g_str_equal(before->id, now->id) || before->tries != now->tries);
}

static void
print_clock(void)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *clock = g_date_time_format(now, "%T");
    printf("%s ", clock);
}

static void
print_news(const McaState *before, const McaState *state)
{
    g_autoptr(McaFindings) findings = find_new_findings(before->findings, state->findings);
    gboolean ended = is_another(before->last_update, state->last_update);

    if (ended && state->last_update->to.config != NULL) {
        g_autofree char *outcome = mca_update_record_describe(state->last_update);
        print_clock();
        mca_style_line(stdout, MCA_STYLE_BOLD, "Update", " to %s: %s.", state->last_update->to.config,
                       outcome);
    }
    if (is_another(before->update, state->update) && state->update->to.config != NULL) {
        print_clock();
        mca_style_line(stdout, MCA_STYLE_BOLD, "Update", " to %s:", state->update->to.config);
        mca_print_changes(state->update->changes, state->update->change_count, G_MAXUINT);
    }
    if (ended || findings->problems->len > 0 || !has_same_activity(before, state)) {
        print_clock();
        mca_status_print_activity(state);
    }
    mca_print_findings_to(stdout, findings);
}

static void
print_json_line(const McaState *before, const McaState *state)
{
    g_autoptr(json_t) old = before != NULL ? mca_status_to_json(before) : NULL;
    g_autoptr(json_t) report = mca_status_to_json(state);

    if (json_equal(old, report))
        return;
    json_dumpf(report, stdout, JSON_COMPACT);
    putchar('\n');
}

/* The watches come before the read, so that no change falls between the two. */
static gboolean
look(Watching *watching)
{
    static const char *const files[] = {MCA_FILE_STATE, MCA_FILE_PAUSED, MCA_FILE_OBSTACLE, MCA_FILE_TROUBLE};
    const McaSource *source = &watching->invocation->source;

    mca_watch_clear(watching->watch);
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autofree char *path = g_build_filename(MCA_STATE_DIR, files[i], NULL);
        if (!mca_watch_add(watching->watch, source->host->disk, path, &watching->error))
            return FALSE;
    }

    if (!mca_watch_add(watching->watch, source->host->disk, MCA_SETTINGS_FILE, &watching->error) ||
        !mca_watch_add(watching->watch, source->host->disk, MCA_SETTINGS_FILE ".d", &watching->error))
        return FALSE;

    gboolean settings_ok;
    McaState *state = mca_status_read(source->host, &settings_ok, &watching->error);
    if (state == NULL)
        return FALSE;

    g_autoptr(McaState) before = watching->shown;
    watching->shown = state;
    if (watching->invocation->flags.json) {
        print_json_line(before, state);
    } else if (before != NULL) {
        print_news(before, state);
    } else {
        mca_status_print(source, state, settings_ok);
        putchar('\n');
    }
    return fflush(stdout) == 0;
}

static void
on_change(gpointer data)
{
    Watching *watching = data;
    if (!look(watching))
        g_main_loop_quit(watching->loop);
}

static gboolean
on_signal(gpointer loop)
{
    g_main_loop_quit(loop);
    return G_SOURCE_CONTINUE;
}

static gboolean
on_reader_gone(int fd, GIOCondition condition, gpointer loop)
{
    return on_signal(loop);
}

int
mca_status_watch(const McaInvocation *invocation)
{
    g_autoptr(GMainLoop) loop = g_main_loop_new(NULL, FALSE);
    Watching watching = {invocation, loop};
    g_autoptr(McaWatch) watch = mca_watch_new(QUIET_MS, PATIENCE_MS, on_change, &watching, &watching.error);
    guint sources[] = {
        g_unix_signal_add(SIGINT, on_signal, loop),
        g_unix_signal_add(SIGTERM, on_signal, loop),
        g_unix_fd_add(STDOUT_FILENO, G_IO_ERR | G_IO_HUP, on_reader_gone, loop),
    };

    watching.watch = watch;
    if (watch != NULL && look(&watching))
        g_main_loop_run(loop);

    for (gsize i = 0; i < G_N_ELEMENTS(sources); i++)
        g_source_remove(sources[i]);
    g_clear_pointer(&watching.shown, mca_state_free);
    g_autoptr(GError) error = watching.error;
    return error != NULL ? mca_cli_fail(&invocation->flags, error) : MCA_EXIT_SUCCESS;
}
