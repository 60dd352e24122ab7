/* One pass of the engine, shared by the files of this directory. Each phase is a function. */
#pragma once

#include "daemon/engine/engine.h"

/* For one target. The way back may add to it, since it must be possible after the last try. */
#define MCA_MAX_REBOOTS 3
#define MCA_MAX_REBOOTS_WITH_WAY_BACK 5

#define MCA_COMMIT_UNIT "mcagent-commit.service"

typedef struct {
    McaHost *host;
    const McaRequest *request; /* NULL if there is none, or once it has had its answer */
    McaEngineOptions options;
    McaRequest *rollback; /* while it stands in for the caller's, which is then @deferred */
    const McaRequest *deferred;
    McaState *state;
    char *target_key;  /* the request's, or NULL */
    McaPlan *plan;     /* for the request, on the host as it is */
    McaTarget *stored; /* the target of the update under way, if it had to be read back */
    GBytes *saved;     /* the state as it is on disk */
    int lock;
    gboolean history_is_current;
    gboolean borrowed_os; /* the host has its back end only for the update under way */
    McaOs *own_os;        /* then the one that the settings chose, or NULL */
} McaPass;

/* A phase returns whether the pass goes on, with whatever phase the state then has. */
gboolean mca_phase_plan(McaPass *pass);
gboolean mca_phase_prepare(McaPass *pass);
gboolean mca_phase_wait(McaPass *pass);
gboolean mca_phase_drain(McaPass *pass);
gboolean mca_phase_commit(McaPass *pass);
gboolean mca_phase_activate(McaPass *pass);
gboolean mca_phase_verify(McaPass *pass);
gboolean mca_phase_revert(McaPass *pass);

/* Has the back end stage the plan's OS. Stores the pull's progress, and spares the workloads if there are
 * any.
 */
McaDeployment *mca_pass_pull_and_stage(McaPass *pass, McaFindings *findings);

/* The first half of the commit phase, which only the pass that made the plan runs. */
gboolean mca_pass_begin_commit(McaPass *pass);

/* Back to before the commit, with nothing of it left. The drain stays, for the next try. */
gboolean mca_pass_plan_again(McaPass *pass);

/* Makes @request, which may be NULL, the one that the pass answers. */
void mca_pass_set_request(McaPass *pass, const McaRequest *request);

/* Stores the state in @phase. On failure the problem is in the state, and the pass must stop. */
gboolean mca_pass_enter(McaPass *pass, McaPhase phase);

/* The same on the way to the commit. If it fails, an update that asks for a drain is given up, since no
 * deadline runs for a pass with a problem and the node would stay drained for nothing. */
gboolean mca_pass_advance(McaPass *pass, McaPhase phase);

/* Stores the state between updates: without the changes and actions, which only the caller of this pass is
 * told. */
gboolean mca_pass_store_idle(McaPass *pass, GError **error);

/* Does the chores that the last update has left. None is worth failing it for, so a failure only warns. */
void mca_pass_tidy_up(McaPass *pass);

/* Adds a problem and stays in the phase, for a later pass to try again. Returns FALSE. */
gboolean mca_pass_stall(McaPass *pass, const GError *error);

/* Removes what we staged, unless that is the live deployment. */
gboolean mca_pass_unstage(McaPass *pass, GError **error);

/* Ends the update, with the findings that the state has: unstages, and gives the node back. */
gboolean mca_pass_finish(McaPass *pass);

/* The same after the commit. A request for this update is thereby answered; any other is planned next. */
gboolean mca_pass_conclude(McaPass *pass);

typedef enum {
    MCA_HOLD_NOTHING,
    MCA_HOLD_TARGET,
    MCA_HOLD_OS, /* any target with this image, kernel, extensions and arguments */
} McaHold;

/* Holds the target with @key, for @reason. */
void mca_pass_hold(McaPass *pass, const char *key, const char *os_key, const char *reason);

/* Adds @error, unless it is NULL, and enters the revert phase. */
gboolean mca_pass_go_back(McaPass *pass, const GError *error, McaHold hold);

/* Enters the revert phase if an earlier pass did, but could not store it. */
void mca_pass_resume_going_back(McaPass *pass);

/* Asks for a reboot, counted, or leaves it to the admin. The pass goes on only under --root, or to give up.
 */
gboolean mca_pass_reboot(McaPass *pass);

/* Carries out the state's reloads and restarts. */
gboolean mca_pass_run_actions(McaPass *pass, GError **error);

/* Stores the policy of @request, which may be NULL, for a rollback that cannot ask the source; and its pinned
 * images, for the service. */
void mca_pass_keep_request(McaPass *pass, const McaRequest *request);

/* Health, in gate.c. The first notes which checks are not good before the commit. The second waits until they
 * all have decided, or the deadline; it returns FALSE if an admin has asked for a rollback meanwhile. */
void mca_pass_take_baseline(McaPass *pass, const McaConfig *config);
gboolean mca_pass_await_health(McaPass *pass, const McaConfig *config, McaFindings *findings);

/* `mcagent rollback`, in rollback.c. The first acts on a request for one, and on one that is under way. The
 * second keeps what a later one would need, as @plan is about to be committed. */
void mca_pass_take_rollback(McaPass *pass);
gboolean mca_pass_note_leaving(McaPass *pass, const McaPlan *plan, GError **error);

/* For a rollback that has just been verified. */
void mca_pass_hold_what_is_left(McaPass *pass);

/* Has the boot loader fall back from the default deployment if that does not boot, or with FALSE no longer.
 */
gboolean mca_pass_arm_fallback(McaPass *pass, gboolean armed, GError **error);

/* Other daemons, in takeover.c. The first refuses to begin anything beside one. The second keeps a pass with
 * no request from reporting a config that one has replaced since. */
gboolean mca_pass_check_alone(McaPass *pass);
void mca_pass_forget_if_overtaken(McaPass *pass);

/* The history, in chronicle.c. The first is for a state that is about to be stored, whose phase was @before,
 * and with which an outage of @outage_ms has ended. The second is for one that has been stored. */
void mca_pass_chronicle(McaPass *pass, McaPhase before, gint64 outage_ms);
void mca_pass_update_history(McaPass *pass);

/* Whether the host has booted since the state's boot id was taken. */
gboolean mca_pass_has_rebooted(const McaPass *pass);

/* Whether the source now wants something other than the update under way. */
gboolean mca_pass_is_superseded(const McaPass *pass);

/* The target of the update under way. */
const McaTarget *mca_pass_get_target(McaPass *pass, GError **error);

/* Leaves *@status NULL on a host with no OS back end. */
gboolean mca_pass_query_os(McaPass *pass, McaOsStatus **status, GError **error);

/* Replaces the state's findings with copies of those given, of which either may be NULL. */
void mca_pass_set_findings(McaPass *pass, const McaFindings *first, const McaFindings *second);
