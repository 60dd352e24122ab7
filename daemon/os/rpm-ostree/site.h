/* The places on a host where rpm-ostreed looks for what we lend it. */
#pragma once

#include "daemon/host/disk.h"

#define MCA_RPM_RUN_DIRECTORY "mcagent-rpm-ostree" /* in /run */

typedef struct {
    McaDisk *disk; /* the booted deployment */
    char *run;     /* the path of /run; in a sysroot that is not running, of its directory run */
} McaRpmSite;

/* @root is a sysroot, or NULL for the running system. */
McaRpmSite *mca_rpm_site_open(const char *root, GError **error);
void mca_rpm_site_free(McaRpmSite *site);

/* The files in MCA_RPM_RUN_DIRECTORY. Only root can read them. Reading gives NULL if there is none,
 * and a missing file is already removed. */
char *mca_rpm_site_read(const McaRpmSite *site, const char *name);
gboolean mca_rpm_site_write(const McaRpmSite *site, const char *name, const char *text, GError **error);
gboolean mca_rpm_site_remove(const McaRpmSite *site, const char *name, GError **error);

/* Removes a copy that was lent, if it is there. Sets errno on failure. */
gboolean mca_rpm_remove_tree(const char *path);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRpmSite, mca_rpm_site_free)
