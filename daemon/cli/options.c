#include "daemon/cli/options.h"

static const char summary[] =
    "Keeps this host at its desired MachineConfig and OS image.\n"
    "\n"
    "  mcagent                  run as the service\n"
    "  mcagent --once           print the plan, and change nothing\n"
    "  mcagent --once --apply   make one pass\n"
    "  mcagent status           say what runs, what is wanted and what is wrong\n"
    "  mcagent history          list past updates, with cause, changes, outage and result\n"
    "  mcagent streams          list the OS streams, and what each offers\n"
    "  mcagent render           print the MachineConfig that the source gives\n"
    "  mcagent pause | resume   hold updates before their drain; let them go on\n"
    "  mcagent check-handover   say whether machine-config-daemon could take this host now\n"
    "  mcagent retry            try a target again that was rolled back\n"
    "  mcagent rollback         go back to the config and OS from before the last update";

void
mca_options_clear(McaOptions *options)
{
    g_free(options->flags.format);
    g_free(options->flags.output);
    g_free(options->flags.against);
    g_strfreev(options->from);
    g_strfreev(options->with);
    g_free(options->root);
    g_free(options->kubeconfig);
    g_free(options->pool);
    g_free(options->node_name);
    g_free(options->rollout);
    g_free(options->backend);
    g_free(options->step);
    g_free(options->kubelet_kubeconfig);
    g_free(options->metrics_address);
    g_free(options->kubelet_health_url);
    g_strfreev(options->words);
}

gboolean
mca_options_parse(McaOptions *options, char **argv, GError **error)
{
    McaFlags *flags = &options->flags;
    /* clang-format off */
    const GOptionEntry entries[] = {
        {"once", 0, 0, G_OPTION_ARG_NONE, &options->once, "Make one pass; a dry run, unless --apply is given"},
        {"dry-run", 0, 0, G_OPTION_ARG_NONE, &flags->dry_run, "The same as --once; with rollback, only show its plan"},
        {"apply", 0, 0, G_OPTION_ARG_NONE, &flags->apply, "Carry the plan out"},
        {"yes", 'y', 0, G_OPTION_ARG_NONE, &flags->yes, "Do not ask first on a terminal"},
        {"force", 0, 0, G_OPTION_ARG_NONE, &flags->force, "Apply a source other than the host's own"},
        {"from", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->from,
         "The whole desired state: a file, a directory or -; repeatable", "PATH"},
        {"with", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->with,
         "Preview the source with these manifests added; repeatable", "PATH"},
        {"against", 0, 0, G_OPTION_ARG_FILENAME, &flags->against,
         "Plan from this saved config, not from the host; needs no root", "FILE"},
        {"pool", 0, 0, G_OPTION_ARG_STRING, &options->pool, "The pool to render (worker)", "NAME"},
        {"kubeconfig", 0, 0, G_OPTION_ARG_FILENAME, &options->kubeconfig, "Follow a cluster", "FILE"},
        {"node-name", 0, 0, G_OPTION_ARG_STRING, &options->node_name, "This host's Node (the host name)", "NAME"},
        {"rollout", 0, 0, G_OPTION_ARG_STRING, &options->rollout, "Who paces a cluster's updates", "controller|self"},
        {"root", 0, 0, G_OPTION_ARG_FILENAME, &options->root,
         "Act on a tree or an ostree sysroot, not on the running system", "DIR"},
        {"os-backend", 0, 0, G_OPTION_ARG_STRING, &options->backend,
         "auto, rpm-ostree, ostree, or none to leave the OS alone", "NAME"},
        {"no-reboot", 0, 0, G_OPTION_ARG_NONE, &options->no_reboot, "Stop when only the reboot is left"},
        {"no-drain", 0, 0, G_OPTION_ARG_NONE, &flags->no_drain, "Roll back without asking for a drain"},
        {"diff", 0, 0, G_OPTION_ARG_NONE, &flags->diff, "Show how text files change, except secrets"},
        {"explain", 0, 0, G_OPTION_ARG_NONE, &options->explain, "With render, say which manifest gave each part"},
        {"watch", 'w', 0, G_OPTION_ARG_NONE, &flags->watch, "With status, go on to print each change"},
        {"json", 0, 0, G_OPTION_ARG_NONE, &flags->json, "Print one JSON object"},
        {"exit-code", 0, 0, G_OPTION_ARG_NONE, &flags->exit_code, "Exit with 3 if a dry run finds changes"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &flags->format, "What render gives (machineconfig)", "NAME"},
        {"output", 0, 0, G_OPTION_ARG_FILENAME, &flags->output, "Where render writes, instead of printing", "PATH"},
        {"version", 0, 0, G_OPTION_ARG_NONE, &options->version, "Print the version"},
        {"step", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_STRING, &options->step},
        {"kubelet-kubeconfig", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_FILENAME, &options->kubelet_kubeconfig},
        {"metrics-address", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_STRING, &options->metrics_address},
        {"kubelet-health-url", 0, G_OPTION_FLAG_HIDDEN, G_OPTION_ARG_STRING, &options->kubelet_health_url},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_STRING_ARRAY, &options->words, NULL, "[COMMAND]"},
        {NULL},
    };
    /* clang-format on */
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_auto(GStrv) copy = g_strdupv(argv);

    g_option_context_set_summary(context, summary);
    g_option_context_set_description(
        context, "Exit status: 0 success, 1 refused or failed, 2 usage, 3 changes ahead (--exit-code).");
    g_option_context_add_main_entries(context, entries, NULL);
    return g_option_context_parse_strv(context, &copy, error);
}

static gboolean
is_command(const McaOptions *options, const char *name)
{
    return options->step == NULL && options->words != NULL && g_str_equal(options->words[0], name);
}

static guint
count_standard_inputs(const McaOptions *options)
{
    guint count = g_strcmp0(options->flags.against, "-") == 0;

    for (GStrv path = options->from; path != NULL && *path != NULL; path++)
        count += g_str_equal(*path, "-");
    for (GStrv path = options->with; path != NULL && *path != NULL; path++)
        count += g_str_equal(*path, "-");
    return count;
}

static const char *
find_contradiction(const McaOptions *options)
{
    const McaFlags *flags = &options->flags;
    gboolean rollback = is_command(options, "rollback");
    gboolean render = is_command(options, "render");
    gboolean once = options->once || (flags->dry_run && !rollback);
    gboolean service = !once && options->words == NULL && options->step == NULL;

    if (options->words != NULL && (once || options->words[1] != NULL))
        return "give one command, or --once";
    if (flags->apply && (flags->dry_run || !once))
        return "--apply goes with --once, and not with --dry-run";
    if (options->explain && !render)
        return "--explain goes with render";
    if (options->explain && (flags->format != NULL || flags->output != NULL))
        return "--explain only prints; leave out --format and --output";
    if (flags->no_drain && !rollback)
        return "--no-drain goes with rollback";
    if ((flags->format != NULL || flags->output != NULL) && !render)
        return "--format and --output go with render";
    if ((flags->diff || flags->exit_code) && !once && !flags->dry_run)
        return "--diff and --exit-code go with --once";
    if (flags->exit_code && flags->apply)
        return "--exit-code is for a dry run; drop it, or --apply";
    if (options->from != NULL && options->kubeconfig != NULL)
        return "--from and --kubeconfig name two sources; keep one";
    if (options->with != NULL && (flags->apply || !(once || render)))
        return "--with is for a dry run, or for render; to apply the manifests, put them in the source";
    if (flags->against != NULL && (flags->apply || !once))
        return "--against is for a dry run: give it with --once, and without --apply";
    if (flags->watch && (!is_command(options, "status") || options->pool != NULL))
        return "--watch goes with status, and follows this host, not a --pool";
    if (service && (flags->json || count_standard_inputs(options) > 0))
        return "the service neither prints JSON nor reads standard input; add --once";
    if (count_standard_inputs(options) > 1)
        return "standard input can be read only once; name a file";
    return NULL;
}

gboolean
mca_options_check(const McaOptions *options, GError **error)
{
    const char *contradiction = find_contradiction(options);
    return contradiction == NULL || mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s", contradiction);
}

gboolean
mca_options_override_settings(const McaOptions *options, McaSettings *settings, GError **error)
{
    const char *const overrides[][2] = {
        {"pool", options->pool},
        {"node-name", options->node_name},
        {"rollout", options->rollout},
        {"os-backend", options->backend},
        {"kubelet-kubeconfig", options->kubelet_kubeconfig},
        {"metrics-address", options->metrics_address},
        {"kubelet-health-url", options->kubelet_health_url},
        {"reboot", options->no_reboot ? "no" : NULL},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(overrides); i++) {
        if (overrides[i][1] != NULL && !mca_settings_set(settings, overrides[i][0], overrides[i][1], error)) {
            g_prefix_error(error, "--");
            return FALSE;
        }
    }
    return TRUE;
}
