/* What a spec asks of rpm-ostree on this host, and whether it can be had. Staging and the dry run share it.
 * Each function fails either with @error set, or with the problems in the findings. */
#pragma once

#include "daemon/os/libostree.h"
#include "daemon/os/pull.h"
#include "policy/rpm/layers.h"

#include <sys/utsname.h>

typedef struct {
    McaOs *os;
    McaTree *host;
    McaFindings *findings;
    struct utsname system;
    McaOsSpec *spec; /* with what it leaves open taken from the booted deployment */

    McaBuild *booted;
    char *booted_release;
    McaRpmRequests *requests; /* the booted deployment's, to begin with */
    McaRpmLayers *ours;       /* among those */
    GHashTable *foreign;      /* the other packages */

    gboolean new_image;
    gboolean new_source;  /* either image is new, so our packages are all layered afresh */
    McaImage *extensions; /* or NULL, if no repository is needed */
    GPtrArray *packages;  /* McaRpmPackage, of that */
} McaRpmOrder;

McaRpmOrder *mca_rpm_order_new(McaOs *os, const McaDeployments *deployments, const McaOsSpec *spec,
                               McaTree *host, McaFindings *findings, GError **error);
void mca_rpm_order_free(McaRpmOrder *order);

/* Pulls the extensions image into @store and reads its repository, if that is needed. */
gboolean mca_rpm_order_fetch(McaRpmOrder *order, McaStore *store, GError **error);

/* Checks the repository against an OS of @release, which may be NULL, and returns what to layer on it. */
McaRpmLayers *mca_rpm_order_choose(const McaRpmOrder *order, const char *release, GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmOrder, mca_rpm_order_free)
