/* The planner: from a target and the facts of a host to the steps between them.
 *
 * An empty plan is also the proof that a host is as it should be, so the writer and the checker cannot
 * disagree. */
#pragma once

#include "common/config/machine-config.h"
#include "common/host/tree.h"
#include "common/update/steps.h"
#include "policy/disruption/node-policy.h"

/* What a host should become. */
typedef struct {
    McaConfig *config;
    char *layered_image; /* stands in for the config's image, extensions and kernel; or NULL */
    char *image_digest;  /* for each image that is named by a tag, where that leads; or NULL */
    char *extensions_digest;
    McaOsSpec *way_back;   /* for a rollback, the OS that the host then had; or NULL */
    McaNodePolicy *policy; /* the price of the way there, and so no part of what tells targets apart */
} McaTarget;

/* Whether a path can be written. */
typedef struct {
    const char *obstacle; /* such as "is on a read-only mount; ...", or NULL */
    guint64 filesystem;
    guint64 free_bytes;
} McaRoom;

typedef struct {
    McaTree *tree;
    McaRoom (*measure)(gpointer data, const char *path);
    gpointer measure_data;
    gboolean image_based;    /* only /etc and /var can be written, and /usr/etc has the defaults */
    gboolean new_deployment; /* @tree is the host as its next deployment has it */
    gboolean past_commit;    /* the target was accepted, under whatever policy there was then */
    guint32 root_uid;        /* who stands in for root: not 0 when an ordinary user works on a tree */
    guint32 root_gid;
    McaChoice fips;          /* the running kernel's mode, if known */
    const McaOsSpec *booted; /* NULL with no OS back end */
    const char *no_os_cure;  /* then why an OS change is refused; with NULL it is skipped */
    /* A staged image that stands for the booted one, whose spec is then @booted; or NULL. See live-image.h.
     */
    McaTree *live_image;
    const GPtrArray *live_paths;
} McaFacts;

typedef struct {
    McaFindings *findings; /* with any problem, the plan is only for showing */
    GPtrArray *changes;    /* McaChange */
    GPtrArray *actions;    /* McaAction, each once and in order */
    char *boot_cause;      /* what takes a reboot although no change does; or NULL */
    McaSteps *steps;
    McaOsSpec *os;          /* what a new deployment would be made of; NULL with no OS back end */
    McaTree *result;        /* the facts' tree as the steps leave it; valid while that tree is */
    char *current_name;     /* what the host's records name, or NULL */
    char *current_image;    /* the layered image there, or NULL */
    gboolean is_current;    /* the target is what was applied last, so any change is drift */
    McaNodePolicy *policy;  /* the target's */
    gboolean awaits_policy; /* the actions are not to be taken until its doubt is gone */
} McaPlan;

McaPlan *mca_plan_new(const McaTarget *target, const McaFacts *facts);
void mca_plan_free(McaPlan *plan);

/* Whether @plan changes the image, the kernel, the extensions or the kernel arguments. */
gboolean mca_plan_changes_os(const McaPlan *plan);
/* The same without the arguments: whether the OS's own files will differ. */
gboolean mca_plan_changes_image(const McaPlan *plan);
/* Whether there is nothing to do, not even for the agent's own records. */
gboolean mca_plan_is_empty(const McaPlan *plan);

/* Takes @config. The policy is the default one. */
McaTarget *mca_target_new(McaConfig *config, const char *layered_image);
void mca_target_free(McaTarget *target);
/* The OS image that @target boots, or NULL for whichever is booted. */
const char *mca_target_get_image(const McaTarget *target);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaPlan, mca_plan_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaTarget, mca_target_free)
