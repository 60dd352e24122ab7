#include "policy/rpm/failures.h"

#include "policy/rpm/table.h"

#include <string.h>

McaError
mca_rpm_classify_failure(const char *message, const char **cure)
{
    static const char fit[] =
        "use an extensions image that is built for this OS, and check that the packages "
        "which you layered yourself (`rpm-ostree status`) exist for it";
    static const char pull[] =
        "rpm-ostreed pulls with the mirrors, CAs, policy and proxy of the booted /etc, so "
        "bring in new ones with a config of their own first";
    /* rpm-ostree puts context in front, so the first line that matches must be the most specific. */
    static const struct {
        const char *text;
        McaError code;
        const char *cure;
    } known[] = {
        {"Transaction in progress", MCA_ERROR_BUSY, "let it finish, or run `rpm-ostree cancel`"},
        {"System transaction in progress", MCA_ERROR_BUSY, "let the other program finish, or stop it"},
        {"Updates and deployments are driven by", MCA_ERROR_OTHER_UPDATE_DRIVER, "stop and disable its unit"},
        {"No space left on device", MCA_ERROR_NO_SPACE, "free some space in /sysroot and /var"},
        {"min-free-space", MCA_ERROR_NO_SPACE, "free some space in /sysroot"},
        {"Packages not found", MCA_ERROR_EXTENSION_UNAVAILABLE, fit},
        {"No enabled repositories", MCA_ERROR_EXTENSION_UNAVAILABLE, fit},
        {"Updating rpm-md repo", MCA_ERROR_EXTENSION_UNAVAILABLE,
         "every repository in /etc/yum.repos.d must be reachable; disable those that are not"},
        {"Could not depsolve", MCA_ERROR_EXTENSION_MISMATCH, fit},
        {"Base packages would be removed", MCA_ERROR_EXTENSION_MISMATCH, fit},
        {"Package \"kernel", MCA_ERROR_KERNEL_TYPE_MISMATCH,
         "name this OS's kernel packages as \"default\" in " MCA_RPM_TABLE_PATH},
        {"ostree.bootable", MCA_ERROR_IMAGE_NOT_BOOTABLE, "name a bootable OS image"},
        {"Image has architecture", MCA_ERROR_IMAGE_NOT_BOOTABLE, "name an image for this host"},
        {"refusing usage", MCA_ERROR_IMAGE_NOT_TRUSTED, "make the default of policy.json reject"},
        {"Source image rejected", MCA_ERROR_IMAGE_NOT_TRUSTED, pull},
        {"OpenImage", MCA_ERROR_IMAGE_PULL_FAILED, pull},
        {"Creating importer", MCA_ERROR_IMAGE_PULL_FAILED, pull},
        {"Importing:", MCA_ERROR_IMAGE_PULL_FAILED, pull},
        {"LockLayering=true", MCA_ERROR_OS_BACKEND_UNAVAILABLE, "allow layering in /etc/rpm-ostreed.conf"},
        {"not booted via libostree", MCA_ERROR_OS_BACKEND_UNAVAILABLE, "use --os-backend none"},
        {"Connecting to system bus", MCA_ERROR_OS_BACKEND_UNAVAILABLE,
         "rpm-ostree works only on the running system, through its bus"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(known); i++) {
        if (strstr(message, known[i].text) != NULL) {
            *cure = known[i].cure;
            return known[i].code;
        }
    }
    *cure = "see `journalctl -u rpm-ostreed`";
    return MCA_ERROR_STAGING_FAILED;
}
