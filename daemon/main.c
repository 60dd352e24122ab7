/* The command line. */
#include "common/collections.h"
#include "daemon/cli/aliases.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "daemon/log.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>

typedef struct {
    McaFlags flags;
    gboolean once;
    gboolean no_reboot;
    gboolean explain;
    gboolean version;
    GStrv from;
    char *root;
    char *kubeconfig;
    char *pool;
    char *node_name;
    char *rollout;
    char *backend;
    char *step;
    char *kubelet_kubeconfig; /* these three are for upstream's commands */
    char *metrics_address;
    char *kubelet_health_url;
    GStrv words;
} Options;

typedef struct {
    const char *name;
    int (*run)(const McaInvocation *invocation);
    gboolean uses_os;
    gboolean despite_bad_settings; /* must work on a host whose settings an update has broken */
} Command;

static const Command service_command = {NULL, mca_command_service};
static const Command once_command = {NULL, mca_command_once, TRUE};
static const Command explain_command = {NULL, mca_command_explain};

static const Command commands[] = {
    {"status", mca_command_status, FALSE, TRUE},
    {"render", mca_command_render},
    {"pause", mca_command_pause, FALSE, TRUE},
    {"resume", mca_command_resume, FALSE, TRUE},
    {"retry", mca_command_retry, FALSE, TRUE},
    {"rollback", mca_command_rollback, TRUE, TRUE},
    {"streams", mca_command_streams},
    {"check-handover", mca_command_check_handover, TRUE},
    {NULL},
};

static const Command steps[] = {
    {"worker", mca_step_worker, TRUE, TRUE},     {"certificates", mca_step_certificates, FALSE, TRUE},
    {"pin", mca_step_pin, FALSE, TRUE},          {"shutdown", mca_step_shutdown, TRUE, TRUE},
    {"boot", mca_step_boot, TRUE, TRUE},         {"first-boot", mca_step_first_boot, TRUE, TRUE},
    {"deadline", mca_step_deadline, TRUE, TRUE}, {NULL},
};

static const char summary[] =
    "Keeps this host at its desired MachineConfig and OS image.\n"
    "\n"
    "  mcagent                  run as the service\n"
    "  mcagent --once           print the plan, and change nothing\n"
    "  mcagent --once --apply   make one pass\n"
    "  mcagent status           say what runs, what is wanted and what is wrong\n"
    "  mcagent streams          list the OS streams, and what each offers\n"
    "  mcagent render           print the MachineConfig that the source gives\n"
    "  mcagent pause | resume   hold updates before their drain; let them go on\n"
    "  mcagent check-handover   say whether machine-config-daemon could take this host now\n"
    "  mcagent retry            try a target again that was rolled back\n"
    "  mcagent rollback         go back to the config and OS from before the last update";

static void
options_clear(Options *options)
{
    g_free(options->flags.format);
    g_free(options->flags.output);
    g_strfreev(options->from);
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

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Options, options_clear)

static gboolean
parse_options(Options *options, char **argv, GError **error)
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

static const char *
find_contradiction(const Options *options, const Command *command)
{
    const McaFlags *flags = &options->flags;
    gboolean rollback = command->run == mca_command_rollback;
    gboolean once = options->once || (flags->dry_run && !rollback);

    if (options->words != NULL && (once || options->words[1] != NULL))
        return "give one command, or --once";
    if (flags->apply && (flags->dry_run || !once))
        return "--apply goes with --once, and not with --dry-run";
    if (options->explain && command->run != mca_command_render)
        return "--explain goes with render";
    if (flags->no_drain && !rollback)
        return "--no-drain goes with rollback";
    if ((flags->format != NULL || flags->output != NULL) && command->run != mca_command_render)
        return "--format and --output go with render";
    if ((flags->diff || flags->exit_code) && !once && !flags->dry_run)
        return "--diff and --exit-code go with --once";
    if (flags->exit_code && flags->apply)
        return "--exit-code is for a dry run; drop it, or --apply";
    if (options->from != NULL && options->kubeconfig != NULL)
        return "--from and --kubeconfig name two sources; keep one";
    if (command == &service_command &&
        (flags->json || (options->from != NULL && g_strv_contains((const char *const *)options->from, "-"))))
        return "the service neither prints JSON nor reads standard input; add --once";
    return NULL;
}

static const Command *
choose_command(const Options *options, GError **error)
{
    const char *name = options->step != NULL    ? options->step
                       : options->words != NULL ? options->words[0]
                                                : NULL;
    const Command *command = options->once || options->flags.dry_run ? &once_command : &service_command;

    if (name != NULL) {
        for (command = options->step != NULL ? steps : commands;
             command->name != NULL && !g_str_equal(command->name, name);)
            command++;
        if (command->name == NULL)
            return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "there is no command %s", name));
    }

    const char *contradiction = find_contradiction(options, command);
    if (contradiction != NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "%s", contradiction));
    return options->explain ? &explain_command : command;
}

static gboolean
override_settings(McaSettings *settings, const Options *options, GError **error)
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

static int
fail_usage(const GError *error)
{
    (void)fprintf(stderr, "mcagent: %s\nSee `mcagent --help`.\n", error->message);
    return MCA_EXIT_USAGE;
}

static int
run(const Command *command, const Options *options, char **arguments)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaHost) host = mca_host_open(options->root, &error);
    if (host == NULL)
        return mca_cli_fail(&options->flags, error);

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaSettings) settings = mca_settings_load(&host->disk->tree, findings);
    if (!override_settings(settings, options, &error))
        return fail_usage(error);
    if (!mca_findings_ok(findings) && !command->despite_bad_settings)
        return mca_cli_refuse(&options->flags, findings);
    if (options->step == NULL)
        mca_print_findings(findings);

    if (command->uses_os && !mca_host_use_backend(host, settings->backend, &error))
        return mca_cli_fail(&options->flags, error);

    g_autoptr(McaImageCache) cache = mca_image_cache_new();
    int status = command->run(
        &(McaInvocation){{host, settings, (const char *const *)options->from, options->kubeconfig, cache,
                          .pool = options->flags.apply ? NULL : options->pool,
                          .config_only = command->run == mca_command_render},
                         options->flags,
                         (const char *const *)arguments});

    /* Only now, since neither a dry run nor a refusal may leave a trace. */
    if (status == MCA_EXIT_SUCCESS && (options->flags.apply || options->step != NULL))
        mca_image_cache_save(cache, host->disk);
    return status;
}

int
main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(Options) options = {0};

    (void)setlocale(LC_CTYPE, "");
    /* A reader that goes away must not end an update halfway. */
    (void)signal(SIGPIPE, SIG_IGN);
    /* GIO would otherwise load a desktop's modules to open a local file. */
    g_setenv("GIO_USE_VFS", "local", TRUE);
    g_set_prgname("mcagent");
    mca_log_set_up();

    g_auto(GStrv) words = NULL;
    int status;
    if (!mca_aliases_translate(argv, &words, &status))
        return status;

    const Command *command = parse_options(&options, words, &error) ? choose_command(&options, &error) : NULL;
    if (command == NULL)
        return fail_usage(error);
    if (options.version) {
        puts(PACKAGE_STRING);
        return MCA_EXIT_SUCCESS;
    }

    status = run(command, &options, words + 1);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        perror("mcagent: writing the output");
        return MCA_EXIT_FAILURE;
    }
    return status;
}
