/* The table from the names of extensions and kernel types to RPM packages. See packages.conf. */
#pragma once

#include "common/host/tree.h"

#define MCA_RPM_TABLE_PATH "/etc/mcagent/packages.conf"

typedef struct {
    char *name;
    GPtrArray *required; /* package names; never empty */
    GPtrArray *optional;
} McaRpmEntry;

typedef struct {
    GHashTable *extensions; /* McaRpmEntry, by name */
    GHashTable *kernels;
    GHashTable *releases; /* the set of all that have a group of their own */
} McaRpmTable;

/* The text of packages.conf. */
extern const char mca_rpm_default_table[];

/* The default table with that of @host over it, for @release ("el9"), which may be NULL. Fails with
 * MCA_ERROR_INVALID_SETTINGS. With no @host, gives the default table and cannot fail. */
McaRpmTable *mca_rpm_table_load(McaTree *host, const char *release, GError **error);
void mca_rpm_table_free(McaRpmTable *table);

/* Whether an extension requires any of the set @packages. */
gboolean mca_rpm_table_mentions(const McaRpmTable *table, GHashTable *packages);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmTable, mca_rpm_table_free)
