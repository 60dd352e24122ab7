/* mcagent render. */
#include "common/yaml-writer.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "policy/render/provision.h"

#include <stdio.h>
#include <sys/stat.h>

/* The text holds secrets. A rename would replace a device such as /dev/stdout, or a symlink, itself. */
static int
emit(const McaFlags *flags, GBytes *text)
{
    g_autoptr(GError) error = NULL;
    gsize size;
    const char *data = g_bytes_get_data(text, &size);
    struct stat found;

    if (flags->output == NULL || g_str_equal(flags->output, "-"))
        (void)fwrite(data, 1, size, stdout);
    else if (lstat(flags->output, &found) == 0 && !S_ISREG(found.st_mode))
        mca_fail(&error, MCA_ERROR_HOST, "--output %s is no regular file; name one, or redirect the output",
                 flags->output);
    else if (!g_file_set_contents_full(flags->output, data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT,
                                       0600, &error))
        mca_prefix_error(&error, "--output");
    return error == NULL ? MCA_EXIT_SUCCESS : mca_cli_fail(&(McaFlags){0}, error);
}

static int
write_machine_config(const McaInvocation *invocation, const McaTarget *target)
{
    json_t *manifest = target->config->manifest;
    char *yaml = invocation->flags.json ? NULL : mca_yaml_write(manifest);
    g_autoptr(GBytes) text =
        yaml != NULL ? g_bytes_new_take(yaml, strlen(yaml)) : mca_json_dump(manifest, JSON_INDENT(2));
    return emit(&invocation->flags, text);
}

static int
write_ignition(const McaInvocation *invocation, const McaTarget *target)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(json_t) ignition = mca_provision_render(target->config, target->layered_image, findings);

    mca_print_findings(findings);
    if (ignition == NULL)
        return MCA_EXIT_FAILURE;
    g_autoptr(GBytes) text = mca_json_dump(ignition, JSON_COMPACT | JSON_SORT_KEYS);
    return emit(&invocation->flags, text);
}

typedef struct {
    const char *name;
    int (*write)(const McaInvocation *invocation, const McaTarget *target);
} Format;

static const Format formats[] = {
    {"machineconfig", write_machine_config},
    {"ignition", write_ignition},
};

static const Format *
find_format(const char *name)
{
    g_autoptr(GString) known = g_string_new(NULL);

    for (gsize i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (name == NULL || g_str_equal(name, formats[i].name))
            return &formats[i];
        g_string_append_printf(known, "%s%s", i > 0 ? ", " : "", formats[i].name);
    }
    (void)fprintf(stderr, "mcagent: there is no --format %s; choose one of %s\n", name, known->str);
    return NULL;
}

int
mca_command_render(const McaInvocation *invocation)
{
    const Format *format = find_format(invocation->flags.format);
    if (format == NULL)
        return MCA_EXIT_USAGE;

    g_autoptr(McaRequest) request = mca_source_read(&invocation->source);
    mca_print_findings(request->findings);
    return request->target != NULL ? format->write(invocation, request->target) : MCA_EXIT_FAILURE;
}
