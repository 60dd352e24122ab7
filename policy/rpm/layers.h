/* The part of a deployment's requests that stands for a config's extensions and kernel type. The rest is the
 * admin's. */
#pragma once

#include "common/config/os-spec.h"
#include "common/host/rpm-requests.h"
#include "policy/rpm/supply.h"

/* Sets of package names. */
typedef struct {
    GHashTable *extensions;
    GHashTable *kernel;
    GHashTable *removals; /* the OS's own kernel, while another is layered */
} McaRpmLayers;

McaRpmLayers *mca_rpm_layers_new(void);
McaRpmLayers *mca_rpm_layers_copy(const McaRpmLayers *layers);
void mca_rpm_layers_free(McaRpmLayers *layers);

/* What @spec needs. @supply has passed mca_rpm_supply_check(). */
McaRpmLayers *mca_rpm_layers_choose(const McaRpmSupply *supply, const McaOsSpec *spec);

/* What of @present must go before @wanted can come. A kernel goes as a whole. */
McaRpmLayers *mca_rpm_layers_outdated(const McaRpmLayers *present, const McaRpmLayers *wanted);

/* The packages of @requests that are not among @ours. */
GHashTable *mca_rpm_layers_foreign(const McaRpmLayers *ours, const McaRpmRequests *requests);

/* What of @requests belongs to the extensions @names and to a kernel type. Sets the kernel type of @spec, and
 * its extensions to those of @names that are requested. */
McaRpmLayers *mca_rpm_layers_recognize(const McaRpmTable *table, const McaRpmRequests *requests,
                                       const char *const *names, McaOsSpec *spec);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmLayers, mca_rpm_layers_free)
