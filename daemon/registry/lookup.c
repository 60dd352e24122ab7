#include "daemon/registry/lookup.h"

#include "common/digest.h"
#include "common/error.h"
#include "daemon/registry/client.h"

gboolean
mca_registry_look_up_tag(const char *reference, McaTree *host, char **digest, GError **error)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(reference, error);
    if (ref == NULL || ref->digest != NULL)
        return ref != NULL;

    g_autoptr(McaRegistryClient) client = mca_registry_client_new(ref, host, error);
    g_autoptr(GBytes) manifest =
        client != NULL ? mca_registry_client_get_manifest(client, ref->tag, error) : NULL;
    if (manifest == NULL)
        return mca_prefix_error(error, "looking up %s", reference);

    g_autofree char *hash = mca_digest_bytes("sha256", manifest);
    *digest = g_strconcat("sha256:", hash, NULL);
    return TRUE;
}
