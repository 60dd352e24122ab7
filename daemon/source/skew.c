#include "daemon/source/skew.h"

#include "daemon/host/install-files.h"
#include "daemon/host/other-daemon.h"
#include "policy/plan/config-diff.h"
#include "policy/plan/installed.h"

gboolean
mca_skew_ask(McaApi *api, const char *name, gboolean *lacking, GError **error)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *path = g_strconcat("/apis/" MCA_API_GROUP "/v1/machineconfigs/", escaped, NULL);
    long status = 0;
    g_autoptr(json_t) object =
        mca_api_send_and_wait(api, &(McaApiCall){.path = path, .metadata_only = TRUE}, &status, error);

    *lacking = status == MCA_HTTP_NOT_FOUND;
    if (*lacking)
        g_clear_error(error);
    return object != NULL || *lacking;
}

/* An API server that does not answer is no reason to say anything. */
static gboolean
is_lacking(const McaSource *source, const char *name)
{
    g_auto(McaEngineOptions) options = mca_source_get_options(source);
    g_autoptr(McaApi) api =
        options.health.kubeconfig != NULL ? mca_api_new(options.health.kubeconfig, NULL) : NULL;
    gboolean lacking;

    return api != NULL && mca_skew_ask(api, name, &lacking, NULL) && lacking;
}

static void
write_report(McaDisk *disk, const char *head, GStrv places, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GString) text = g_string_new(head);

    for (GStrv place = places; *place != NULL; place++)
        g_string_append_printf(text, "\n%s", *place);
    g_string_append_c(text, '\n');

    g_autoptr(GBytes) bytes = g_bytes_new(text->str, text->len);
    if (mca_other_daemon_check(disk, NULL) && !mca_install_file_write(disk, MCA_SKEW_REPORT, bytes, &error))
        mca_findings_warn(findings, "%s", error->message);
}

void
mca_skew_report(const McaSource *source, McaRequest *request, gboolean record)
{
    McaDisk *disk = source->host->disk;
    if (request->target == NULL)
        return;

    const McaConfig *wanted = request->target->config;
    g_autoptr(McaConfig) current =
        mca_installed_read(&disk->tree, mca_installed_locate_current(&disk->tree), NULL);
    if (current == NULL || g_str_equal(current->name, wanted->name) || !is_lacking(source, current->name))
        return;

    g_auto(GStrv) places = mca_config_diff(current, wanted);
    g_autofree char *list = g_strjoinv(", ", places);
    g_autofree char *head =
        g_strdup_printf("the cluster has no MachineConfig %s, which the host has; %s %s", current->name,
                        wanted->name, places[0] != NULL ? "differs from it in:" : "means the same");

    mca_findings_warn(request->findings, "%s%s%s", head, places[0] != NULL ? " " : "", list);
    if (record)
        write_report(disk, head, places, request->findings);
}
