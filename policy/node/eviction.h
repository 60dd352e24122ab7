/* The rules of the agent's own drain: which pods go and when, and whose a cordon is. See docs/draining.md. */
#pragma once

#include <glib.h>

typedef struct {
    gboolean mirror;     /* of a static pod */
    gboolean daemon_set; /* its controller is one */
    gboolean finished;
    gint64 priority;
    gint64 grace_ends; /* the Unix time by which it is to have stopped; 0 unless it is being deleted */
    guint comebacks; /* how often in a row its controller has answered an eviction with a pod on this node */
} McaPod;

typedef enum {
    MCA_POD_STAYS,
    MCA_POD_DEFERRED, /* it goes after the others */
    MCA_POD_LEAVING,
    MCA_POD_GOES,
} McaPodFate;

/* Sets the fate of each of @count pods; the node is drained when all stay. Returns the Unix time at which the
 * answer changes even if no pod does, or 0. */
gint64 mca_eviction_decide(const McaPod *pods, McaPodFate *fates, guint count, gboolean kubelet_down,
                           gint64 now);

typedef struct {
    gboolean cordoned;
    gboolean marked;  /* the Node has the annotation that the agent writes with its cordon */
    gboolean claimed; /* the API server has another client down as having set the cordon */
} McaCordonFacts;

typedef enum {
    MCA_CORDON_KEEP,
    MCA_CORDON_SET,    /* and mark it */
    MCA_CORDON_LIFT,   /* and drop the mark */
    MCA_CORDON_DISOWN, /* only drop the mark */
} McaCordonStep;

McaCordonStep mca_eviction_decide_cordon(const McaCordonFacts *facts, gboolean wanted);
