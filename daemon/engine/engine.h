/* The state machine. A pass is plain blocking code: it takes the host from the stored phase as far as it can
 * go, and returns where the host then stands. The service, --once, the shutdown and the early boot all run
 * it. */
#pragma once

#include "daemon/engine/state.h"
#include "daemon/host/host.h"

/* What a source says. With neither a target nor a problem, it wants nothing. */
typedef struct {
    McaTarget *target;
    McaTarget *sound_part; /* instead, what is left of a refused config; it is checked, and never applied */
    McaFindings *findings;
    char *name; /* of the config that was asked for, if that is known although there is no target */
} McaRequest;

typedef enum {
    MCA_OCCASION_UPDATE,
    MCA_OCCASION_SHUTDOWN, /* only commit to the deployment that ostree has just finalised */
    MCA_OCCASION_BOOT,     /* only repair what an interruption left */
} McaOccasion;

typedef struct {
    McaOccasion occasion;
    gboolean reboot; /* whether the agent may ask for one */
    gboolean repair_drift;
    gboolean look_up_tags; /* even if the target is not new */
    /* Under the service, a refusal is stored, since nobody sees an exit status; and a pass that needs a drain
     * stops there, unless the node has been drained for the config @drained_for. */
    gboolean supervised;
    const char *drained_for;
    void (*progress)(const McaState *state, gpointer data); /* or NULL */
    gpointer progress_data;
} McaEngineOptions;

/* With no @request, only finishes an update that has reached its commit. Failures are in the result. */
McaState *mca_engine_run(McaHost *host, const McaRequest *request, const McaEngineOptions *options);

/* The dry run: what a pass would find and do. Writes nothing but temporary space.
 * *@steps is set, to the plan's steps or NULL; their changes are the result's. */
McaState *mca_engine_preview(McaHost *host, const McaRequest *request, McaSteps **steps);

McaRequest *mca_request_new(void);
/* @config may be NULL or faulty. */
void mca_request_take_config(McaRequest *request, McaConfig *config, const char *layered_image);
void mca_request_free(McaRequest *request);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRequest, mca_request_free)
