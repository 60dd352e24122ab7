/* The OS back-end interface: deployments, and how one is made from images. Every call blocks. */
#pragma once

#include "common/config/os-spec.h"
#include "common/findings.h"
#include "common/host/tree.h"
#include "common/image/progress.h"

typedef struct McaOs McaOs;

typedef struct {
    char *id;             /* opaque; the same from staging until the deployment is removed */
    McaOsSpec *spec;      /* what it was made from */
    char *kernel_release; /* what uname gives when it is booted */
    char *origin_image;   /* the image as rpm-ostree names it; NULL if it knows of none */
} McaDeployment;

typedef struct {
    McaDeployment *booted; /* in a sysroot that is not running, the default one */
    McaDeployment *staged; /* or NULL */
    char *default_id;      /* of the boot loader's first entry, which a staged deployment is not yet */
} McaOsStatus;

typedef struct {
    const char *name; /* as --os-backend has it */

    McaOsStatus *(*query)(McaOs *os, GError **error);

    /* Returns the tree that staging @spec would give, as an image holds it: defaults in /usr/etc, and no
     * /etc. Writes to temporary space alone, which goes with the tree. The registries' settings are read from
     * @host. On failure returns NULL, with every problem in @findings. */
    McaTree *(*preview)(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings);

    /* Pulls and stages @spec as a new deployment, even of the booted commit, in place of one that we staged.
     * A reboot does not start it until it is unlocked. Fails like preview(), with nothing of ours staged. */
    McaDeployment *(*stage_locked)(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings);

    /* The tree of a deployment, staged or not, in the shape that preview() gives. */
    McaTree *(*open_image)(McaOs *os, const char *id, GError **error);

    /* Lets the next shutdown finalise the staged deployment. Fails unless that is @id. */
    gboolean (*unlock)(McaOs *os, const char *id, GError **error);

    /* Removes what we staged, if anything. A deployment that someone else staged stays. With nothing to
     * remove, it does not wait for the sysroot's lock. */
    gboolean (*unstage)(McaOs *os, GError **error);

    /* In a sysroot that is not running, does what ostree does at shutdown: if the staged deployment is
     * unlocked, merges /etc into it and makes it the default. */
    gboolean (*finalize)(McaOs *os, GError **error);

    /* The root directory of a finalised deployment, whose /etc this process can write from now on. */
    char *(*open_for_writing)(McaOs *os, const char *id, GError **error);

    /* Makes a finalised deployment the default again. Unless it is that already, this removes what we
     * staged, and fails if someone else has staged a deployment. */
    gboolean (*set_default)(McaOs *os, const char *id, GError **error);

    /* Whether the files of the extension @name are really in @root, the booted system. */
    gboolean (*has_extension)(McaOs *os, McaTree *root, const char *name);

    /* Pins the booted deployment as the last verified one, and lifts our earlier pin. An admin's pins stay.
     */
    gboolean (*pin_booted)(McaOs *os, GError **error);

    /* Or NULL. Tells the host's other updaters that the calling service drives its updates. It needs the
     * system bus, and after one success does nothing until the next boot. Fails with
     * MCA_ERROR_OTHER_UPDATE_DRIVER while another is active. */
    gboolean (*register_driver)(McaOs *os, GError **error);
    /* Or NULL. Takes that back, so that another updater can work although the service's unit is active. */
    gboolean (*withdraw_driver)(McaOs *os, GError **error);

    /* Frees the back end itself too. */
    void (*free)(McaOs *os);
} McaOsClass;

/* The first member of each back end. Callers go through the class: os->class->query(os, error). */
struct McaOs {
    const McaOsClass *class;
    McaProgress progress; /* of its pulls; the caller sets it */
    guint idle_s; /* likewise: for how long the agent's own part of staging may run at idle priority */
};

void mca_os_free(McaOs *os);
void mca_deployment_free(McaDeployment *deployment);
void mca_os_status_free(McaOsStatus *status);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOs, mca_os_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaDeployment, mca_deployment_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOsStatus, mca_os_status_free)
