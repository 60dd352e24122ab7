/* A program that runs beside the main loop, within bounds of time and output. It has a process group of its
 * own, so that what it started ends with it when it is stopped. */
#pragma once

#include <glib.h>

typedef struct McaChild McaChild;

typedef struct {
    const char *const *argv;        /* looked up in PATH */
    const char *const *environment; /* NAME=VALUE, on top of ours; or NULL */
    GBytes *input;                  /* or NULL */
    gboolean quiet;                 /* its standard error is dropped */
    guint timeout_s;
    gsize max_output_bytes;
} McaChildSpec;

/* Called once, from the main loop; by then the child is gone. @output is what it wrote, on failure too. */
typedef void (*McaChildFunc)(GBytes *output, const GError *error, gpointer data);

McaChild *mca_child_start(const McaChildSpec *spec, McaChildFunc ended, gpointer data, GError **error);

/* Kills it. No callback follows. */
void mca_child_cancel(McaChild *child);
