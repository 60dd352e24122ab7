#include "daemon/registry/lookup.h"

#include "common/error.h"
#include "daemon/registry/resolve.h"

gboolean
mca_registry_look_up_tag(const char *reference, McaTree *host, char **digest, GError **error)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(reference, error);
    if (ref == NULL || ref->digest != NULL)
        return ref != NULL;

    g_autoptr(McaRegistryClient) client = mca_registry_client_new(ref, host, error);
    g_autoptr(GBytes) manifest =
        client != NULL ? mca_registry_client_get_manifest(client, NULL, error) : NULL;
    if (manifest == NULL)
        return mca_prefix_error(error, "looking up %s", reference);

    *digest = mca_oci_digest_of(manifest);
    return TRUE;
}

McaOciConfig *
mca_registry_inspect(const char *reference, McaTree *host, const char *machine, GError **error)
{
    const McaImageQuery query = {
        .reference = reference, .host = host, .machine = machine, .only_looking = TRUE};
    g_autoptr(McaResolvedImage) image = mca_registry_resolve(&query, error);
    if (image == NULL)
        return mca_null(mca_prefix_error(error, "inspecting %s", reference));
    return g_steal_pointer(&image->config);
}

gboolean
mca_registry_check_image(const char *reference, const char *tag_digest, McaTree *host, const char *machine,
                         char **manifest_digest, GError **error)
{
    const McaImageQuery query = {
        .reference = reference, .tag_digest = tag_digest, .host = host, .machine = machine};
    g_autoptr(McaResolvedImage) image = mca_registry_resolve(&query, error);
    if (image == NULL)
        return mca_prefix_error(error, "checking %s", reference);
    if (manifest_digest != NULL)
        *manifest_digest = g_steal_pointer(&image->manifest_digest);
    return TRUE;
}
