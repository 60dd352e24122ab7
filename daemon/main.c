/* Which command the command line asks for, and what each needs to run. */
#include "common/spelling.h"
#include "daemon/cli/aliases.h"
#include "daemon/cli/options.h"
#include "daemon/cli/print.h"
#include "daemon/log.h"

#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

typedef enum {
    USES_OS = 1 << 0,
    DESPITE_BAD_SETTINGS = 1 << 1, /* must work on a host whose settings an update has broken */
    CHANGES_HOST = 1 << 2,
    READS_SECRETS = 1 << 3,
} Traits;

typedef struct {
    const char *name;
    int (*run)(const McaInvocation *invocation);
    guint traits;
} Command;

static const Command service_command = {NULL, mca_command_service, CHANGES_HOST};
static const Command apply_command = {NULL, mca_command_once, USES_OS | CHANGES_HOST};
static const Command dry_run_command = {NULL, mca_command_once, USES_OS | READS_SECRETS};
static const Command against_command = {NULL, mca_command_against};
static const Command explain_command = {NULL, mca_command_explain};

static const Command commands[] = {
    {"status", mca_command_status, DESPITE_BAD_SETTINGS},
    {"history", mca_command_history, DESPITE_BAD_SETTINGS},
    {"render", mca_command_render},
    {"pause", mca_command_pause, DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"resume", mca_command_resume, DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"retry", mca_command_retry, DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"rollback", mca_command_rollback, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"streams", mca_command_streams},
    {"check-handover", mca_command_check_handover, USES_OS | READS_SECRETS},
    {NULL},
};

static const Command steps[] = {
    {"worker", mca_step_worker, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"certificates", mca_step_certificates, DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"pin", mca_step_pin, DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"shutdown", mca_step_shutdown, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"boot", mca_step_boot, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"first-boot", mca_step_first_boot, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {"deadline", mca_step_deadline, USES_OS | DESPITE_BAD_SETTINGS | CHANGES_HOST},
    {NULL},
};

static const Command *
find_command(const Command *known, const char *name, GError **error)
{
    McaSpelling spelling = {name};

    for (const Command *command = known; command->name != NULL; command++) {
        if (g_str_equal(command->name, name))
            return command;
        mca_spelling_offer(&spelling, command->name);
    }
    if (spelling.meant != NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "there is no command %s; did you mean %s?", name, spelling.meant));
    return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS, "there is no command %s", name));
}

static const Command *
choose_command(const McaOptions *options, GError **error)
{
    const McaFlags *flags = &options->flags;
    const Command *command = &service_command;

    if (options->step != NULL)
        command = find_command(steps, options->step, error);
    else if (options->words != NULL)
        command = find_command(commands, options->words[0], error);
    else if (options->once || flags->dry_run)
        command = flags->apply             ? &apply_command
                  : flags->against != NULL ? &against_command
                                           : &dry_run_command;

    if (command == NULL || !mca_options_check(options, error))
        return NULL;
    return options->explain ? &explain_command : command;
}

/* The files' modes are what keeps others out. This only spares them a puzzling error halfway. */
static gboolean
check_user(const Command *command, const McaSource *source, GError **error)
{
    gboolean for_pool =
        command->run == mca_command_retry && source->pool != NULL && mca_source_is_cluster(source);

    if (geteuid() == 0 || source->host->root != NULL || for_pool)
        return TRUE;
    if ((command->traits & CHANGES_HOST) != 0)
        return mca_fail(
            error, MCA_ERROR_HOST,
            "only root may change this host; run this with sudo. Anyone may run `mcagent status` and "
            "`mcagent history`");
    if ((command->traits & READS_SECRETS) != 0)
        return mca_fail(error, MCA_ERROR_HOST, "only root may read this host's config; run this with sudo%s",
                        command == &dry_run_command ? ", or plan from a saved config with --against FILE"
                                                    : "");
    return TRUE;
}

static int
fail_usage(const GError *error)
{
    (void)fprintf(stderr, "mcagent: %s\nSee `mcagent --help`.\n", error->message);
    return MCA_EXIT_USAGE;
}

static int
run(const Command *command, const McaOptions *options, char **arguments)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaHost) host = mca_host_open(options->root, &error);
    if (host == NULL)
        return mca_cli_fail(&options->flags, error);

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaSettings) settings =
        mca_cli_load_settings(host, (command->traits & CHANGES_HOST) != 0, findings);
    if (!mca_options_override_settings(options, settings, &error))
        return fail_usage(error);

    g_autoptr(McaImageCache) cache = mca_image_cache_new();
    const McaSource source = {
        .host = host,
        .settings = settings,
        .from = (const char *const *)options->from,
        .with = (const char *const *)options->with,
        .kubeconfig = options->kubeconfig,
        .cache = cache,
        .pool = options->flags.apply ? NULL : options->pool,
        .config_only = command->run == mca_command_render,
        .previewed = (command->traits & CHANGES_HOST) == 0,
    };
    if (!check_user(command, &source, &error))
        return mca_cli_fail(&options->flags, error);
    if (!mca_findings_ok(findings) && (command->traits & DESPITE_BAD_SETTINGS) == 0)
        return mca_cli_refuse(&options->flags, findings);
    /* A host's status lists these problems with its others. */
    if (command->run == mca_command_status && options->pool == NULL)
        g_ptr_array_set_size(findings->problems, 0);
    if (options->step == NULL)
        mca_print_findings(findings);
    if ((command->traits & USES_OS) != 0 && !mca_host_use_backend(host, settings->backend, &error))
        return mca_cli_fail(&options->flags, error);

    int status = command->run(&(McaInvocation){source, options->flags, (const char *const *)arguments});

    /* Only now, since neither a dry run nor a refusal may leave a trace. */
    if (status == MCA_EXIT_SUCCESS && (options->flags.apply || options->step != NULL))
        mca_image_cache_save(cache, host->disk);
    return status;
}

int
main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_auto(McaOptions) options = {0};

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

    const Command *command =
        mca_options_parse(&options, words, &error) ? choose_command(&options, &error) : NULL;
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
