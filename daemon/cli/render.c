/* mcagent render. */
#include "common/document/yaml-writer.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "policy/render/build-context.h"
#include "policy/render/provision.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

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

static McaRequest *
read_source(const McaSource *source)
{
    McaRequest *request = mca_source_read(source);
    mca_print_findings(request->findings);
    return request;
}

static int
render_machine_config(const McaInvocation *invocation)
{
    g_autoptr(McaRequest) request = read_source(&invocation->source);
    if (request->target == NULL)
        return MCA_EXIT_FAILURE;

    json_t *manifest = request->target->config->manifest;
    char *yaml = invocation->flags.json ? NULL : mca_yaml_write(manifest);
    g_autoptr(GBytes) text =
        yaml != NULL ? g_bytes_new_take(yaml, strlen(yaml)) : mca_json_dump(manifest, JSON_INDENT(2));
    return emit(&invocation->flags, text);
}

static int
render_ignition(const McaInvocation *invocation)
{
    g_autoptr(McaRequest) request = read_source(&invocation->source);
    const McaTarget *target = request->target;
    if (target == NULL)
        return MCA_EXIT_FAILURE;

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(json_t) ignition = mca_provision_render(target->config, target->layered_image, findings);

    mca_print_findings(findings);
    if (ignition == NULL)
        return MCA_EXIT_FAILURE;
    g_autoptr(GBytes) text = mca_json_dump(ignition, JSON_COMPACT | JSON_SORT_KEYS);
    return emit(&invocation->flags, text);
}

/* Files of other names may be there for the user's own steps, and stay. */
static gboolean
check_is_free(const char *directory, GError **error)
{
    g_autofree char *containerfile = g_build_filename(directory, MCA_CONTAINERFILE, NULL);
    g_autofree char *earlier = NULL;
    struct stat found;

    if (g_file_test(containerfile, G_FILE_TEST_IS_REGULAR))
        (void)g_file_get_contents(containerfile, &earlier, NULL, NULL);
    for (const char *const *name = mca_build_context_names; *name != NULL; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);
        if (lstat(path, &found) == 0 && (earlier == NULL || !mca_build_context_had(earlier, *name)))
            return mca_fail(error, MCA_ERROR_HOST,
                            "%s is not from an earlier render; move it away, or name another directory",
                            path);
    }
    return TRUE;
}

static gboolean
write_context(const char *directory, GHashTable *files, GError **error)
{
    if (g_mkdir_with_parents(directory, 0777) != 0)
        return mca_fail(error, MCA_ERROR_HOST, "%s: %s; name a directory", directory, g_strerror(errno));
    if (!check_is_free(directory, error))
        return FALSE;

    /* In this order, the Containerfile lists all that is ours wherever the work stops. */
    for (const char *const *name = mca_build_context_names; *name != NULL; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);
        if (!g_hash_table_contains(files, *name) && unlink(path) != 0 && errno != ENOENT)
            return mca_fail(error, MCA_ERROR_HOST, "%s: %s; remove it", path, g_strerror(errno));
    }
    for (const char *const *name = mca_build_context_names; *name != NULL; name++) {
        g_autofree char *path = g_build_filename(directory, *name, NULL);
        GBytes *contents = g_hash_table_lookup(files, *name);

        if (contents != NULL && !g_file_set_contents(path, g_bytes_get_data(contents, NULL),
                                                     (gssize)g_bytes_get_size(contents), error))
            return FALSE;
    }
    return TRUE;
}

static int
render_context(const McaInvocation *invocation)
{
    const char *directory = invocation->flags.output;
    if (directory == NULL || directory[0] == '\0' || g_str_equal(directory, "-")) {
        (void)fputs("mcagent: --format containerfile writes a directory; name it with --output\n", stderr);
        return MCA_EXIT_USAGE;
    }

    g_autoptr(GHashTable) files = NULL;
    McaSource source = invocation->source;
    source.context = &files;
    g_autoptr(McaRequest) request = mca_source_read(&source);
    if (files == NULL && mca_findings_ok(request->findings))
        mca_findings_refuse(request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "the cluster's controller has rendered this config, and builds its images; to "
                            "build one yourself, export it and its MachineOSConfig, and pass --from");
    mca_print_findings(request->findings);
    if (files == NULL)
        return MCA_EXIT_FAILURE;

    g_autoptr(GError) error = NULL;
    if (write_context(directory, files, &error))
        return MCA_EXIT_SUCCESS;
    mca_prefix_error(&error, "--output");
    return mca_cli_fail(&(McaFlags){0}, error);
}

typedef struct {
    const char *name;
    int (*render)(const McaInvocation *invocation);
} Format;

static const Format formats[] = {
    {"machineconfig", render_machine_config},
    {"ignition", render_ignition},
    {"containerfile", render_context},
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
    return format != NULL ? format->render(invocation) : MCA_EXIT_USAGE;
}
