/* Whether the RPM repository of an extensions image serves the OS that its packages are to be layered on. */
#pragma once

#include "common/config/os-spec.h"
#include "common/findings.h"
#include "policy/rpm/table.h"

typedef struct {
    char *name;
    char *version; /* [EPOCH:]VERSION-RELEASE */
    char *architecture;
} McaRpmPackage;

typedef struct {
    const char *stream;  /* what to call the OS in messages */
    const char *machine; /* as uname(2) gives it */
    const char *release; /* the OS's; with NULL, a package of any release fits */
    const McaRpmTable *table;
    const GPtrArray *packages; /* McaRpmPackage; NULL if the stream has no extensions image */
} McaRpmSupply;

void mca_rpm_package_free(McaRpmPackage *package);

/* The release that most of @packages are built for, or NULL. */
char *mca_rpm_supply_guess_release(const GPtrArray *packages);

/* Whether there is a package @name that fits. */
gboolean mca_rpm_supply_has(const McaRpmSupply *supply, const char *name);

/* What can be had, sorted. The kernel types begin with the default. */
GStrv mca_rpm_supply_list_extensions(const McaRpmSupply *supply);
GStrv mca_rpm_supply_list_kernel_types(const McaRpmSupply *supply);

/* Refuses each extension of @spec, and its kernel type, that cannot be had. After success, the table has
 * them. */
gboolean mca_rpm_supply_check(const McaRpmSupply *supply, const McaOsSpec *spec, McaFindings *findings);
