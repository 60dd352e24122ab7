/* mcagent render. */
#include "common/yaml-writer.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"

#include <stdio.h>

int
mca_command_render(const McaInvocation *invocation)
{
    g_autoptr(McaRequest) request = mca_source_read(&invocation->source);

    mca_print_findings(request->findings);
    if (request->target == NULL)
        return MCA_EXIT_FAILURE;

    json_t *manifest = request->target->config->manifest;
    if (invocation->flags.json) {
        json_dumpf(manifest, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        g_autofree char *yaml = mca_yaml_write(manifest);
        printf("%s", yaml);
    }
    return MCA_EXIT_SUCCESS;
}
