/* The step that holds the kubelet back until a new host has the OS that it was installed for. */
#include "daemon/source/first-boot.h"
#include "common/backoff.h"
#include "common/paths.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/meter.h"
#include "daemon/cli/print.h"
#include "daemon/host/install-files.h"
#include "daemon/host/other-daemon.h"
#include "policy/plan/installed.h"

#define KUBELET "/usr/bin/kubelet"

/* Whether the host has gone on to another config than the one at @path. */
static gboolean
is_outdated(McaTree *tree, const char *path)
{
    g_autoptr(McaConfig) first = mca_installed_read(tree, path, NULL);
    g_autoptr(McaConfig) current = mca_installed_read(tree, MCA_CURRENT_CONFIG, NULL);

    return current != NULL && (first == NULL || !g_str_equal(first->name, current->name));
}

/* Newer boot images get their kubelet only with the OS that this step brings. Without one there is no Node,
 * and so nothing that the service could report to, or try again for. */
static gboolean
can_join(McaTree *tree)
{
    g_autofree char *unit = mca_tree_read_text(tree, MCA_UNITS_DIR "/kubelet.service", NULL);
    return unit == NULL || strstr(unit, KUBELET) == NULL || mca_installed_has(tree, KUBELET);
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
        if (!may_pass_by_itself(state) || (left_us <= 0 && can_join(&source->host->disk->tree)))
            return g_steal_pointer(&state);

        if (left_us > 0)
            g_warning("first boot is tried for another %" G_GINT64_FORMAT " s: %s", left_us / G_USEC_PER_SEC,
                      reason);
        else
            g_warning("first boot is tried again, since the host has no kubelet without it: %s", reason);
        g_usleep(MIN(mca_backoff_delay_ms(failures) * G_TIME_SPAN_MILLISECOND,
                     left_us > 0 ? left_us : G_MAXINT64));
    }
}

/* A file that an admin names may be the wrong one, and this step neither asks nor drains. */
static gboolean
check_given_file(const McaInvocation *invocation, const char *path, McaFindings *findings)
{
    McaTree *tree = &invocation->source.host->disk->tree;
    g_autoptr(McaConfig) config = mca_installed_read(tree, path, findings);

    if (config == NULL && mca_findings_ok(findings))
        mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "there is no file %s; name a MachineConfig on the host", path);
    if (config != NULL && !invocation->flags.force && is_outdated(tree, path))
        mca_findings_refuse(findings, MCA_ERROR_SOURCE_CONFLICT,
                            "the host is past its first boot, and %s would replace all of its config with no "
                            "drain; make the change in its source, or pass --force",
                            path);
    return mca_findings_ok(findings);
}

/* The file goes last, so a power cut brings this step back. The usual one goes after a refusal too, or
 * upstream's units would take their turn and hold the kubelet back for ever; the service then reports, and
 * tries again. */
int
mca_step_first_boot(const McaInvocation *invocation)
{
    const McaSource *source = &invocation->source;
    McaHost *host = source->host;
    const char *path = source->from != NULL ? source->from[0] : MCA_FIRST_BOOT_FILE;
    gboolean usual = g_str_equal(path, MCA_FIRST_BOOT_FILE);
    g_autofree char *used = g_strconcat(path, ".bak", NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(McaFindings) findings = mca_findings_new();
    McaMeter meter = {0};

    if (usual && !mca_installed_has(&host->disk->tree, path))
        return invocation->flags.json ? mca_command_status(invocation) : MCA_EXIT_SUCCESS;
    if (!usual && !check_given_file(invocation, path, findings))
        return mca_cli_refuse(&invocation->flags, findings);
    if (!mca_other_daemon_check(host->disk, &error))
        return mca_cli_fail(&invocation->flags, error);

    /* The service runs only once this step has ended, and if that was by a kill, the file is left over. */
    gboolean left_over = usual && is_outdated(&host->disk->tree, path);
    mca_meter_attach(&meter, host->os);
    g_autoptr(McaState) state = left_over ? mca_state_new() : make_passes(source, path);
    /* This unit stays active, and would keep either daemon from updating the OS. */
    mca_engine_make_way(host);

    gboolean over = mca_findings_ok(state->findings) || (usual && can_join(&host->disk->tree));
    gboolean is_record = g_str_equal(path, MCA_INSTALL_COPY) || g_str_equal(path, MCA_CURRENT_CONFIG);
    if (usual && !over)
        mca_findings_warn(state->findings,
                          "the host cannot join without " KUBELET ", so its first boot stays to be done");
    if (over && !is_record && !mca_install_file_retire(host->disk, path, used, &error))
        mca_findings_add_error(state->findings, error);

    mca_print_state(state, MCA_VIEW_RESULT, NULL, invocation->flags.json);
    return mca_findings_ok(state->findings) ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}
