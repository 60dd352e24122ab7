/* mcagent check-handover: whether either daemon could take the host as it is. It writes nothing. */
#include "common/collections.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "daemon/cluster/node-json.h"
#include "daemon/source/skew.h"
#include "policy/node/handover.h"
#include "policy/plan/installed.h"

#include <stdio.h>

static McaRequest *
read_applied(McaTree *tree)
{
    McaRequest *request = mca_request_new();
    McaConfig *config = mca_installed_read(tree, mca_installed_locate_current(tree), request->findings);
    g_autofree char *image = mca_tree_read_text(tree, MCA_CURRENT_IMAGE, NULL);

    if (config == NULL && mca_findings_ok(request->findings))
        mca_findings_refuse(request->findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "there is no " MCA_CURRENT_CONFIG "; let a daemon apply a config first");
    mca_request_take_config(request, config, image != NULL && *g_strstrip(image) != '\0' ? image : NULL);
    return request;
}

static void
check_host(McaHost *host, const McaTarget *applied, McaState *planned)
{
    McaFindings *findings = planned->findings;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaState) stored = mca_state_load(host->disk, NULL);
    g_autoptr(McaOsStatus) os = host->os != NULL ? host->os->class->query(host->os, &error) : NULL;

    MCA_FOREACH (const McaChange, change, planned->changes)
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "%s %s is not as %s has it (%s); put it right", mca_kind_names[change->kind],
                            change->name, applied->config->name,
                            change->detail != NULL ? change->detail : "missing");
    if (stored != NULL && stored->phase != MCA_PHASE_IDLE)
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "an update is in its %s phase; let it end, or withdraw it",
                            mca_phase_names[stored->phase]);
    if (error != NULL)
        mca_findings_add_error(findings, error);
    if (os != NULL && (os->staged != NULL || g_strcmp0(os->default_id, os->booted->id) != 0))
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "another deployment waits for the next boot; drain the node, and reboot it");
    if (os != NULL)
        mca_handover_check_os(applied, os->booted->origin_image, findings);
    mca_handover_check_files(applied, &host->disk->tree, findings);
}

static gboolean
check_cluster(const McaSource *source, const McaTarget *applied, McaFindings *findings, GError **error)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    if (options.health.kubeconfig == NULL) {
        mca_findings_warn(findings, "the cluster was not asked; pass --kubeconfig and --node-name");
        return TRUE;
    }

    g_autofree char *name = g_uri_escape_string(options.health.node_name, NULL, FALSE);
    g_autofree char *path = g_strconcat("/api/v1/nodes/", name, NULL);
    g_autoptr(McaApi) api = mca_api_new(options.health.kubeconfig, error);
    g_autoptr(json_t) object =
        api != NULL ? mca_api_send_and_wait(api, &(McaApiCall){.path = path}, NULL, error) : NULL;
    g_autoptr(McaNode) node = object != NULL ? mca_node_from_json(object, error) : NULL;
    gboolean lacking;
    if (node == NULL || !mca_skew_ask(api, applied->config->name, &lacking, error))
        return FALSE;

    mca_handover_check_node(applied, node, findings);
    if (lacking)
        mca_findings_refuse(findings, MCA_ERROR_HANDOVER_UNSAFE,
                            "the cluster has no MachineConfig %s; wait until the node has its pool's config",
                            applied->config->name);
    return TRUE;
}

int
mca_command_check_handover(const McaInvocation *invocation)
{
    McaHost *host = invocation->source.host;
    g_autoptr(GError) error = NULL;
    g_autoptr(McaSteps) steps = NULL;
    g_autoptr(McaRequest) request = read_applied(&host->disk->tree);
    g_autoptr(McaState) state = mca_engine_preview(host, request, &steps);

    if (request->target != NULL) {
        check_host(host, request->target, state);
        if (!check_cluster(&invocation->source, request->target, state->findings, &error))
            mca_findings_add_error(state->findings, error);
    }

    gboolean safe = mca_findings_ok(state->findings);
    if (invocation->flags.json) {
        mca_print_state(state, MCA_VIEW_RESULT, NULL, TRUE);
    } else {
        mca_print_findings(state->findings);
        puts(safe ? "Either daemon can take this host now." : "This is no moment to change daemons.");
    }
    return safe ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}
