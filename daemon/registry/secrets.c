#include "daemon/registry/secrets.h"

static const char *const files[] = {
    "/run/ostree/auth.json",
    "/etc/ostree/auth.json",
    "/usr/lib/ostree/auth.json",
    "/etc/mco/internal-registry-pull-secret.json",
    "/var/lib/kubelet/config.json",
    "/run/containers/0/auth.json",
    "/run/user/0/containers/auth.json",
    "/root/.config/containers/auth.json",
    "/root/.docker/config.json",
};

static gboolean
add_file(McaCredentials *credentials, McaTree *host, const char *path, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(host, path, MCA_LOOKUP_CONTENTS, error);
    if (file != NULL && file->contents != NULL)
        mca_credentials_add_file(credentials, path, file->contents);
    return file != NULL;
}

McaCredentials *
mca_registry_read_credentials(McaTree *host)
{
    McaCredentials *credentials = mca_credentials_new();
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GError) error = NULL;
        if (!add_file(credentials, host, files[i], &error))
            mca_credentials_note_fault(credentials, error->message);
    }
    return credentials;
}

GBytes *
mca_registry_merge_credentials(McaTree *host, GError **error)
{
    g_autoptr(McaCredentials) credentials = mca_credentials_new();
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++)
        if (!add_file(credentials, host, files[i], error))
            return NULL;
    return mca_credentials_dump(credentials);
}
