/* The host that is being managed: the running system, or the tree or sysroot that --root names. */
#pragma once

#include "daemon/host/disk.h"
#include "daemon/os/os.h"

typedef enum {
    MCA_BACKEND_AUTO,
    MCA_BACKEND_RPM_OSTREE,
    MCA_BACKEND_OSTREE,
    MCA_BACKEND_NONE,
} McaBackend;

typedef struct {
    char *root; /* NULL for the running system */
    McaDisk *disk;
    char *var; /* on an ostree host, the directory that every deployment has as /var; else NULL */
    char *boot_id;
    McaOs *os;              /* or NULL */
    const char *no_os_cure; /* see McaFacts */
} McaHost;

/* With no OS back end yet, since the settings that choose one are on the host. */
McaHost *mca_host_open(const char *root, GError **error);
void mca_host_free(McaHost *host);

gboolean mca_host_use_backend(McaHost *host, McaBackend backend, GError **error);

/* Under --root, what stands for coming up again: a new boot id, and the files of the default deployment. */
gboolean mca_host_pretend_boot(McaHost *host, GError **error);

/* The facts about @disk, which is the host's or one of its deployments'. @booted may be NULL. */
McaFacts mca_host_get_facts(const McaHost *host, McaDisk *disk, const McaDeployment *booted);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaHost, mca_host_free)
