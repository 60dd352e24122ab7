/* The worker: one pass of the engine in a process of its own, which can be killed at a deadline and takes its
 * memory and its mount namespace with it. The service writes it an order, and reads back each state that it
 * stores. */
#pragma once

#include "daemon/source/source.h"

#include <gio/gio.h>

typedef struct {
    gboolean finish_only;           /* no request: the source is not known yet */
    const McaClusterTarget *target; /* or NULL, for the worker to read the manifests */
    const char *drained_for;        /* see McaEngineOptions */
    gboolean needs_slot;            /* likewise, and the next */
    const McaGoal *slot_for;        /* or NULL */
    McaDriftResponse drift;
    gboolean look_up_tags;
} McaOrder;

typedef struct McaWorker McaWorker;

/* @last is set for the state that the pass ends with; the worker is gone by then. The callee takes @state. */
typedef void (*McaWorkerFunc)(McaState *state, gboolean last, gpointer data);

/* Runs this program with @arguments, which name the same host and source. */
McaWorker *mca_worker_start(const char *const *arguments, const McaOrder *order, McaWorkerFunc func,
                            gpointer data, GError **error);

/* The same program for any @step, such as "--step=pin", with a pipe for its output. It dies with this
 * process. Takes the descriptor @input; with -1, that is a pipe too. */
GSubprocess *mca_worker_spawn(const char *step, const char *const *arguments, int input, GError **error);

/* Kills the worker. Its last state still arrives. */
void mca_worker_kill(McaWorker *worker);

/* The worker's side. Returns its exit status. */
int mca_worker_main(const McaSource *source);
