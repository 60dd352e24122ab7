/* The command line, once it is parsed, and the commands. Each returns the exit status. */
#pragma once

#include "daemon/source/source.h"

enum {
    MCA_EXIT_SUCCESS = 0,
    MCA_EXIT_FAILURE = 1,
    MCA_EXIT_USAGE = 2,
    MCA_EXIT_CHANGES = 3,
};

typedef struct {
    gboolean apply;
    gboolean dry_run;
    gboolean no_drain;
    gboolean yes;
    gboolean force;
    gboolean diff;
    gboolean json;
    gboolean exit_code;
    gboolean watch;
    char *against; /* or NULL */
    char *format;  /* of render, or NULL */
    char *output;  /* where render writes, or NULL */
} McaFlags;

typedef struct {
    McaSource source;
    McaFlags flags;
    const char *const *arguments; /* as they were given, for the worker */
} McaInvocation;

int mca_command_service(const McaInvocation *invocation);
int mca_command_once(const McaInvocation *invocation);
int mca_command_against(const McaInvocation *invocation);
int mca_command_status(const McaInvocation *invocation);
int mca_command_history(const McaInvocation *invocation);
int mca_command_streams(const McaInvocation *invocation);
int mca_command_render(const McaInvocation *invocation);
int mca_command_explain(const McaInvocation *invocation);
int mca_command_pause(const McaInvocation *invocation);
int mca_command_resume(const McaInvocation *invocation);
int mca_command_retry(const McaInvocation *invocation);
int mca_command_rollback(const McaInvocation *invocation);
int mca_command_check_handover(const McaInvocation *invocation);

/* What the service and the units run, as --step=NAME. */
int mca_step_worker(const McaInvocation *invocation);
int mca_step_certificates(const McaInvocation *invocation);
int mca_step_pin(const McaInvocation *invocation);
int mca_step_shutdown(const McaInvocation *invocation);
int mca_step_boot(const McaInvocation *invocation);
int mca_step_first_boot(const McaInvocation *invocation);
int mca_step_deadline(const McaInvocation *invocation);

/* Like mca_settings_load(). Unless the command @changes_host, what a user other than root cannot read gives
 * only one warning. */
McaSettings *mca_cli_load_settings(McaHost *host, gboolean changes_host, McaFindings *findings);

/* Both show what is wrong as @flags ask, and return MCA_EXIT_FAILURE. */
int mca_cli_refuse(const McaFlags *flags, const McaFindings *findings);
int mca_cli_fail(const McaFlags *flags, const GError *error);

/* The exit status of a dry run that has come to @state. */
int mca_cli_judge_plan(const McaFlags *flags, const McaState *state);
