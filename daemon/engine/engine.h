/* The state machine. A pass is plain blocking code: it takes the host from the stored phase as far as it can
 * go, and returns where the host then stands. The service, --once, the shutdown and the early boot all run
 * it. */
#pragma once

#include "daemon/engine/state.h"
#include "daemon/host/host.h"
#include "policy/disruption/windows.h"
#include "policy/rollout/fleet.h"

/* What a host has before its first config. */
#define MCA_NO_CONFIG                                                                                        \
    "{\"apiVersion\": \"" MCA_API_GROUP "/v1\", \"kind\": \"MachineConfig\", "                               \
    "\"metadata\": {\"name\": \"rendered-none\"}, \"spec\": {}}"

/* What a source says. With neither a target nor a problem, it wants nothing. */
typedef struct {
    McaTarget *target;
    McaTarget *sound_part; /* instead, what is left of a refused config; it is checked, and never applied */
    McaFindings *findings;
    char *name;      /* of the config that was asked for, if that is known although there is no target */
    char *awaited;   /* what the source still lacks for a target, which is no problem; or NULL */
    GPtrArray *pins; /* McaPinnedSet, of a manifest directory; or NULL */
    gboolean pool_paused;
    char *revision; /* tells one state of the source from another; or NULL */
} McaRequest;

typedef enum {
    MCA_OCCASION_UPDATE,
    MCA_OCCASION_SHUTDOWN, /* only commit to the deployment that ostree has just finalised */
    MCA_OCCASION_BOOT,     /* only repair what an interruption left */
} McaOccasion;

typedef enum {
    MCA_DRIFT_REPORT,
    MCA_DRIFT_REPAIR_IN_PLACE, /* with reloads, but never with a drain or a reboot */
    MCA_DRIFT_REPAIR,          /* at the cost of any other change */
} McaDriftResponse;

typedef struct {
    guint timeout_s;          /* with 0, each check has one try */
    const char *const *units; /* beside those that the config enables; or NULL */
    char *kubeconfig;         /* where this process finds it; NULL with no cluster */
    char *node_name;
    McaChoice rollback_on_lost_api;
    gboolean before_kubelet; /* the caller holds units back, so neither they nor the cluster are asked */
} McaHealthOptions;

/* How staging holds back while workloads are serving. With 0, it does not. */
typedef struct {
    guint idle_s;
    guint pull_kib_per_s;
} McaRestraint;

typedef struct {
    McaOccasion occasion;
    const char
        *boot_failure; /* for MCA_OCCASION_BOOT: why this boot condemns the update that it tries; or NULL */
    McaHealthOptions health;
    McaRestraint restraint;
    gboolean reboot;           /* whether the agent may ask for one */
    const McaWindows *windows; /* for that; with NULL, inhibitor locks do not hold it either */
    GTimeZone *zone;           /* theirs; NULL if it is unknown */
    McaDriftResponse drift;
    gboolean look_up_tags; /* even if the target is not new */
    /* Under the service, a refusal is stored, since nobody sees an exit status; and a pass that needs a drain
     * stops there, unless the node has been drained for the config @drained_for. */
    gboolean supervised;
    const char *drained_for;
    gboolean needs_slot; /* an update waits, unless a rollout slot is granted for it as @slot_for */
    McaGoal slot_for;
    gboolean pool_paused;                                   /* as the request says */
    void (*progress)(const McaState *state, gpointer data); /* or NULL */
    gpointer progress_data;
} McaEngineOptions;

/* With no @request, only finishes an update that has reached its commit, or makes a rollback that was asked
 * for. Failures are in the result. */
McaState *mca_engine_run(McaHost *host, const McaRequest *request, const McaEngineOptions *options);

/* The dry run: what a pass would find and do. Writes nothing but temporary space.
 * *@steps is set, to the plan's steps or NULL; their changes are the result's. */
McaState *mca_engine_preview(McaHost *host, const McaRequest *request, McaSteps **steps);

/* What `mcagent rollback` goes back to, as @state has it; or a problem. */
McaRequest *mca_request_new_rollback(McaHost *host, const McaState *state);

/* Has the next pass take the update under way back, or else go back to what the last one left. */
gboolean mca_engine_ask_for_rollback(McaHost *host, gboolean skip_drain, GError **error);

/* Whether this boot is one that tries the update in @state. */
gboolean mca_engine_is_trial_boot(const McaHost *host, const McaState *state);

/* Gives up the claim to be the host's only updater, which the next supervised pass makes again. */
void mca_engine_make_way(McaHost *host);

void mca_engine_options_clear(McaEngineOptions *options);

McaRequest *mca_request_new(void);
/* @config may be NULL or faulty. */
void mca_request_take_config(McaRequest *request, McaConfig *config, const char *layered_image);
/* Both are for a request that has its config. The second takes the policy that the last pass had. */
void mca_request_set_policy(McaRequest *request, McaNodePolicy *policy);
void mca_request_recall_policy(McaRequest *request, McaHost *host);
void mca_request_free(McaRequest *request);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRequest, mca_request_free)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaEngineOptions, mca_engine_options_clear)
