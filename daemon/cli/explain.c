/* mcagent render --explain. */
#include "common/text.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"

#include <stdio.h>

static void
print_sources(const json_t *sources, const char *verb, gboolean with_fields)
{
    size_t i;
    json_t *source;

    json_array_foreach (sources, i, source) {
        g_auto(GStrv) fields = mca_json_to_strv(with_fields ? json_object_get(source, "fields") : NULL);
        g_autofree char *listed = g_strjoinv(", ", fields);
        const char *file = mca_json_get_string(source, "file");
        const char *object = mca_json_get_string(source, "object");

        printf("  %-9s %s:%" JSON_INTEGER_FORMAT ": %s", verb, file != NULL ? file : "?",
               json_integer_value(json_object_get(source, "line")), object != NULL ? object : "?");
        printf(listed[0] != '\0' ? " (%s)\n" : "%s\n", listed);
    }
}

static void
print_parts(const char *config, const json_t *parts)
{
    size_t i;
    json_t *part;

    puts(config);
    json_array_foreach (parts, i, part) {
        json_t *from = json_object_get(part, "from");
        json_t *overrides = json_object_get(part, "overrides");
        gboolean contested = json_array_size(from) + json_array_size(overrides) > 1;
        g_autofree char *name = mca_text_printable(json_string_value(json_object_get(part, "name")));

        printf("%s %s\n", mca_json_get_string(part, "kind"), name);
        print_sources(from, "from", contested);
        print_sources(overrides, "overrides", contested);
    }
}

int
mca_command_explain(const McaInvocation *invocation)
{
    g_autoptr(json_t) parts = NULL;
    McaSource source = invocation->source;

    source.config_only = TRUE;
    source.explanation = &parts;
    g_autoptr(McaRequest) request = mca_source_read(&source);
    if (parts == NULL && mca_findings_ok(request->findings))
        mca_findings_refuse(request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "the cluster's controller has rendered this config, so its inputs are not known; "
                            "export the manifests, and pass --from");
    if (parts == NULL || request->target == NULL)
        return mca_cli_refuse(&invocation->flags, request->findings);

    const char *config = request->target->config->name;
    mca_print_findings(request->findings);
    if (invocation->flags.json) {
        g_autoptr(json_t) report = json_pack("{s:s, s:O}", "config", config, "parts", parts);
        mca_print_json(report);
    } else {
        print_parts(config, parts);
    }
    return MCA_EXIT_SUCCESS;
}
