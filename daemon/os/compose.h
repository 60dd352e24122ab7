/* Making the commit of a deployment from an OS image, extensions and a kernel. */
#pragma once

#include "common/findings.h"
#include "common/host/tree.h"
#include "common/image/progress.h"
#include "daemon/os/origin.h"
#include "daemon/os/store.h"

typedef struct {
    McaStore *store;
    const McaBuild *booted;
    McaTree *host;        /* has the registries' settings */
    gboolean for_preview; /* skips SELinux labels, which take a copy of every file */
    McaFindings *findings;
    McaProgress progress;
} McaComposer;

/* For a @spec that keeps the image of @booted: fills in what it leaves unsaid about that. */
void mca_compose_keep_image(McaOsSpec *spec, const McaOsSpec *booted);

/* Whether both name the same extensions and kernel type. */
gboolean mca_compose_same_additions(const McaOsSpec *a, const McaOsSpec *b);

/* Returns the build for @spec if a commit of @booted serves as it is, and otherwise NULL. */
McaBuild *mca_compose_reuse(const McaBuild *booted, const McaOsSpec *spec);

/* Pulls what is needed. The commits are neither flushed nor kept by a ref yet. On failure returns NULL, with
 * every problem in the findings. */
McaBuild *mca_compose(const McaComposer *composer, const McaOsSpec *spec);

/* Adds @error to @findings, as a lack of space or else a failure to stage unless it has a better code. */
gboolean mca_compose_report(McaFindings *findings, const GError *error);
