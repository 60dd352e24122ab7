/* What to write to a Node so that the machine-config controller judges it rightly. See docs/cluster.md. */
#pragma once

#include <glib.h>

#define MCA_MAX_REASON_CHARACTERS 2000

typedef enum {
    MCA_NODE_CURRENT_CONFIG,
    MCA_NODE_DESIRED_CONFIG,
    MCA_NODE_CURRENT_IMAGE,
    MCA_NODE_DESIRED_IMAGE,
    MCA_NODE_STATE,
    MCA_NODE_REASON,
    MCA_NODE_DESIRED_DRAIN,
    MCA_NODE_LAST_APPLIED_DRAIN,
    MCA_NODE_POST_CONFIG_ACTION,
    MCA_NODE_TOPOLOGY,
    MCA_NODE_FINALIZE_FAILURE,
    MCA_NODE_SYNCED_VERSION,
    MCA_NODE_OBSERVED_ROTATION,
    MCA_NODE_KEEP_CORDON, /* the agent's own: the cordon is an admin's */
    MCA_NODE_OWN_CORDON,  /* this and the next two are the agent's own, under rollout=self */
    MCA_NODE_WANTS_SLOT,
    MCA_NODE_WAITING_FOR,
    MCA_NODE_KEY_COUNT,
} McaNodeKey;

/* The annotation's name, without the prefix that all of upstream's share. */
const char *mca_node_key_name(McaNodeKey key);

typedef struct {
    char *annotations[MCA_NODE_KEY_COUNT]; /* NULL if absent, which the controller tells from "" */
    gboolean cordoned;
    gboolean cordoned_by_others; /* the server's record of who wrote what shows that the controller did not */
    char *version;               /* resourceVersion */
    char *uid;
    GHashTable *labels; /* name to value */
} McaNode;

void mca_node_free(McaNode *node);

/* The annotation @key; NULL if it is absent or empty. */
const char *mca_node_get(const McaNode *node, McaNodeKey key);

/* By either label. */
gboolean mca_node_is_control_plane(const McaNode *node);

/* Whether the controller has yet to answer a request to uncordon. */
gboolean mca_node_awaits_uncordon(const McaNode *node);

typedef struct {
    const char *state;     /* Working, Done, Degraded or Unreconcilable */
    const char *reason;    /* with the last two */
    const char *config;    /* the verified config on the host, or NULL */
    const char *image;     /* its layered image, or NULL */
    const char *desired;   /* the config that the report is about; the Node may name a newer one */
    const char *drain_for; /* the config that needs the node drained; NULL gives the node back */
    gboolean rebooting;
    const char *finalize_error; /* why ostree did not finalise the update's last try, or NULL */
    const char *side_problem;   /* one that holds no update up, but turns Done into Degraded; or NULL */
    const char *synced_version; /* of the ControllerConfig whose certificates the host has, or NULL */
    const char *rotation;       /* that one's service-ca-rotate, or NULL */

    /* With no controller, nothing is asked of one, and the agent says the rest itself. */
    gboolean alone;
    const char *desired_image;
    const char *waiting_for;
    gboolean wants_slot;
} McaNodeReport;

typedef struct {
    McaNodeKey key;
    char *value; /* NULL deletes the annotation */
} McaNodeEdit;

typedef struct {
    McaNodeEdit edits[MCA_NODE_KEY_COUNT]; /* to be written in one patch */
    guint edit_count;
    gboolean drained;  /* the drain that the report asks for is complete, or not needed */
    gboolean reported; /* nothing is left to write, now or after an answer from the controller */
} McaNodeStep;

/* The next step from @node towards @report. Ask again after each change to either. */
McaNodeStep *mca_node_next_step(const McaNode *node, const McaNodeReport *report);
void mca_node_step_free(McaNodeStep *step);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaNode, mca_node_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaNodeStep, mca_node_step_free)
