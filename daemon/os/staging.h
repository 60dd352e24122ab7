/* The two ways in which a deployment waits to be finalised. Those that change something need the sysroot's
 * lock. */
#pragma once

#include "daemon/os/origin.h"

typedef struct {
    /* Sets *@staged to a new reference to the staged deployment, whoever staged it, or leaves it NULL. */
    gboolean (*find)(OstreeSysroot *sysroot, OstreeDeployment **staged, GError **error);
    /* Nothing may be staged yet. */
    gboolean (*stage_locked)(OstreeSysroot *sysroot, OstreeDeployment *booted, const McaBuild *build,
                             GError **error);
    gboolean (*is_locked)(OstreeDeployment *staged);
    /* Gives @origin to a locked deployment that another program staged, and makes its lock ours. */
    gboolean (*adopt)(OstreeSysroot *sysroot, OstreeDeployment *staged, GKeyFile *origin, GError **error);
    gboolean (*unlock)(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error);
    /* Removes @staged, unless that is NULL, and what an interrupted stage_locked() left. */
    gboolean (*unstage)(OstreeSysroot *sysroot, OstreeDeployment *staged, GError **error);
    /* Whether unstage() would remove something although nothing is staged. */
    gboolean (*has_leftovers)(OstreeSysroot *sysroot);
    /* NULL where the shutdown does it. Does nothing while @staged is locked. */
    gboolean (*finalize)(OstreeSysroot *sysroot, OstreeDeployment *booted, OstreeDeployment *staged,
                         GError **error);
} McaStaging;

/* libostree's own staging, which works on the running system alone. */
extern const McaStaging mca_staging_live;

/* A record in a sysroot that is not running. */
extern const McaStaging mca_staging_offline;
