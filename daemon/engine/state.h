/* Where a host stands. It is stored between passes, sent from the worker to the service, and shown by
 * `status`. It holds no secret. docs/state.md has the format. */
#pragma once

#include "common/document/json.h"
#include "common/findings.h"
#include "common/update/change.h"
#include "common/update/phase.h"
#include "common/update/totals.h"
#include "common/update/wait.h"
#include "daemon/engine/update-record.h"
#include "daemon/host/disk.h"

/* NULL for what is unknown. */
typedef struct {
    char *config;
    char *image;
    char *stream;
    char *layered_image;
} McaIdentity;

typedef struct {
    char *image; /* NULL if none is being pulled */
    guint64 done_bytes;
    guint64 total_bytes;
} McaPull;

/* Where a host once stood, in enough detail to go there again. */
typedef struct {
    McaIdentity identity;
    char *image_digest;
    char *extensions_image;
    char *extensions_digest;
    char *deployment;
} McaMilestone;

/* What is left to do after an update is verified. The state stores these numbers. */
typedef enum {
    MCA_CHORE_FILE = 1 << 0,   /* drop the journal, and keep the config as the verified one */
    MCA_CHORE_ROTATE = 1 << 1, /* but first keep that one as the previous */
    MCA_CHORE_PIN = 1 << 2,
} McaChores;

typedef struct {
    McaPhase phase;
    McaIdentity current;
    McaIdentity desired;
    McaFindings *findings;
    GPtrArray *changes; /* McaChange, of the update under way */
    GPtrArray *actions; /* McaAction, likewise */
    McaPull pull;
    GPtrArray *storage_differences; /* McaStorageDifference, of the target; NULL if unknown */
    McaWait wait;
    GHashTable *tags; /* each of the target's images that is named by a tag, to its digest */

    char *source_revision; /* of the request that @desired is from, or NULL */

    char *target_key;   /* a hash of the desired target */
    char *os_key;       /* a hash of its image, kernel, extensions and arguments */
    guint reboots;      /* asked for on behalf of that target */
    gboolean drain;     /* the node is to be drained, or to stay so */
    char *boot_id;      /* of the boot in which the commit, or the way back, began */
    gboolean activated; /* the new files were in use, so going back takes the actions again */
    guint action_tries; /* passes that began with the actions and did not come to their end */
    /* Of the pass that returned this, and never stored as true. */
    gboolean going_down; /* it has asked for a reboot */
    gboolean recovered;  /* it was loaded from the spare copy */
    gboolean mixed_boot; /* it was the boot step, and this boot must not start workloads */

    char *deployment; /* the update's own, or NULL for an update in place */
    char *previous_deployment;
    GStrv previous_kargs;
    char *backend;        /* that made the deployment */
    char *finalize_error; /* why ostree did not finalise it the last time, or NULL */
    char *live_candidate; /* instead, a deployment whose files the update writes in place */
    char
        *live_deployment; /* the last such one that was verified, which stays staged until a boot starts it */

    GStrv excused; /* the health checks that were not good before the commit; NULL if none were run */
    gboolean control_plane; /* as the Node's labels said then */
    char *waiting_for;      /* @wait in words, or the health check that holds the update up; or NULL */
    char *trial_boot_id;    /* the last boot of the verify phase */
    guint trial_boots;
    gint64 health_deadline_us; /* on that boot's monotonic clock; 0 until the checks begin */

    McaMilestone *leaving;  /* what the update under way leaves; NULL if it only repairs */
    McaMilestone *previous; /* what the last verified update left, or NULL */
    char *rollback_from;    /* while the update under way is `mcagent rollback`, the key of the target that it
                               leaves */
    gboolean skip_drain;    /* for that one */

    guint chores; /* McaChores */
    McaTotals totals;
    McaUpdateRecord *update;      /* of the one under way, or NULL */
    McaUpdateRecord *last_update; /* of the last one that ended, or NULL */

    char *held_key;    /* a target that was rolled back, or NULL */
    char *held_os_key; /* set too if its OS did not boot */
    char *held_reason;
    char *left_key; /* held too: what `mcagent rollback` left while another target was held */
} McaState;

McaState *mca_state_new(void);
/* For a pass that could not even begin. */
McaState *mca_state_new_failed(const GError *error);
void mca_state_free(McaState *state);

/* Takes its own references. */
void mca_state_set_work(McaState *state, GPtrArray *changes, GPtrArray *actions);

void mca_identity_set(McaIdentity *identity, const McaIdentity *value);

void mca_milestone_free(McaMilestone *milestone);

/* Done, Working, Degraded or Unreconcilable. */
const char *mca_state_get_name(const McaState *state);

/* All problems in one line, each with its code; NULL if there is none. */
char *mca_state_get_reason(const McaState *state);

/* The keys that users see, with the first @max_changes changes. */
json_t *mca_state_to_report(const McaState *state, guint max_changes);

/* One line. */
GBytes *mca_state_serialize(const McaState *state);
McaState *mca_state_parse(GBytes *bytes, GError **error);

/* A host with no stored state is idle. For a file that is damaged, its spare copy stands in, with a warning.
 */
McaState *mca_state_load(McaDisk *disk, GError **error);

/* @bytes are from mca_state_serialize(). */
gboolean mca_state_store(McaDisk *disk, GBytes *bytes, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaState, mca_state_free)
