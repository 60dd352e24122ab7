/* The step that holds the kubelet back until a new host has the OS that it was installed for. */
#include "daemon/source/first-boot.h"
#include "common/backoff.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/meter.h"
#include "daemon/cli/print.h"
#include "daemon/host/install-files.h"
#include "daemon/host/other-daemon.h"
#include "policy/installed.h"

/* The service runs only once this step has ended, and if that was by a kill, the file is left over. */
static gboolean
is_left_over(McaHost *host)
{
    McaTree *tree = &host->disk->tree;
    g_autoptr(McaConfig) first = mca_installed_read(tree, MCA_FIRST_BOOT_FILE, NULL);
    g_autoptr(McaConfig) current = mca_installed_read(tree, MCA_CURRENT_CONFIG, NULL);

    return current != NULL && (first == NULL || !g_str_equal(first->name, current->name));
}

static void
log_phase(const McaState *state, gpointer unused)
{
    if (state->desired.config != NULL && state->pull.image == NULL)
        g_message("first boot on %s: %s", state->desired.config, mca_phase_names[state->phase]);
}

static McaState *
make_pass(const McaSource *source, const char *path)
{
    g_autoptr(McaRequest) request = mca_first_boot_read(&source->host->disk->tree, path);
    g_auto(McaEngineOptions) options = mca_source_get_options(source);

    /* Nothing runs yet that a window or a drain would spare. */
    options.windows = NULL;
    options.drained_for = request->target != NULL ? request->target->config->name : NULL;
    options.supervised = TRUE;
    options.drift = MCA_DRIFT_REPAIR;
    options.health.before_kubelet = TRUE;
    options.progress = log_phase;

    McaState *state = mca_engine_run(source->host, request, &options);
    if (state->phase == MCA_PHASE_DRAIN && mca_findings_ok(state->findings)) {
        mca_state_free(state);
        state = mca_engine_run(source->host, request, &options);
    }
    return state;
}

/* The step does not wait for network-online.target, since every later boot would then wait for it too. */
static gboolean
may_pass_by_itself(const McaState *state)
{
    return mca_findings_have(state->findings, MCA_ERROR_IMAGE_PULL_FAILED) ||
           mca_findings_have(state->findings, MCA_ERROR_BUSY);
}

static McaState *
make_passes(const McaSource *source, const char *path)
{
    gint64 deadline = g_get_monotonic_time() + source->settings->boot_timeout_s * G_TIME_SPAN_SECOND;

    for (guint failures = 1;; failures++) {
        g_autoptr(McaState) state = make_pass(source, path);
        g_autofree char *reason = mca_state_get_reason(state);
        gint64 left_us = deadline - g_get_monotonic_time();

        /* The kubelet must not start meanwhile. The engine counts the reboots that it asks for. */
        if (state->going_down) {
            g_usleep(source->settings->reboot_timeout_s * G_TIME_SPAN_SECOND);
            continue;
        }
        if (!may_pass_by_itself(state) || left_us <= 0)
            return g_steal_pointer(&state);

        g_warning("first boot is tried for another %" G_GINT64_FORMAT " s: %s", left_us / G_USEC_PER_SEC,
                  reason);
        g_usleep(MIN(mca_backoff_delay_ms(failures) * G_TIME_SPAN_MILLISECOND, left_us));
    }
}

/* The file goes last, so a power cut brings this step back. It goes after a refusal too, or upstream's units
 * would take their turn and hold the kubelet back for ever; the service then reports, and tries again. */
int
mca_step_first_boot(const McaInvocation *invocation)
{
    const McaSource *source = &invocation->source;
    const char *path = source->from != NULL ? source->from[0] : MCA_FIRST_BOOT_FILE;
    gboolean usual = g_str_equal(path, MCA_FIRST_BOOT_FILE);
    g_autofree char *used = g_strconcat(path, ".bak", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) state = NULL;
    McaMeter meter = {0};

    if (!mca_installed_has(&source->host->disk->tree, path)) {
        mca_fail(&error, MCA_ERROR_SOURCE_UNAVAILABLE, "there is no %s; name a file on the host", path);
        return usual ? MCA_EXIT_SUCCESS : mca_cli_fail(&invocation->flags, error);
    }
    if (!mca_other_daemon_check(source->host->disk, &error))
        return mca_cli_fail(&invocation->flags, error);

    mca_meter_attach(&meter, source->host->os);
    state = usual && is_left_over(source->host) ? mca_state_new() : make_passes(source, path);
    if (!mca_install_file_retire(source->host->disk, path, used, &error))
        mca_findings_add_error(state->findings, error);

    mca_print_state(state, MCA_VIEW_RESULT, NULL, invocation->flags.json);
    return mca_findings_ok(state->findings) ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}
