#include "daemon/registry/endpoint.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/registries.h"

#define DROP_IN_DIRECTORY MCA_REGISTRIES_CONF ".d"

static McaRegistries *
read_file(McaTree *host, const char *path, GError **error)
{
    g_autofree char *text = mca_tree_read_text(host, path, error);
    if (text == NULL)
        return NULL;

    g_autoptr(GError) cause = NULL;
    McaRegistries *registries = mca_registries_parse(text, &cause);
    if (registries == NULL)
        mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "%s: %s", path, cause->message);
    return registries;
}

static McaRegistries *
read_settings(McaTree *host, GError **error)
{
    g_autoptr(McaRegistries) registries = read_file(host, MCA_REGISTRIES_CONF, error);
    if (registries == NULL)
        return NULL;
    g_autoptr(GPtrArray) names = mca_tree_list_following(host, DROP_IN_DIRECTORY, error);
    if (names == NULL)
        return NULL;

    MCA_FOREACH (const char, name, names) {
        if (!g_str_has_suffix(name, ".conf"))
            continue;
        g_autofree char *path = g_build_filename(DROP_IN_DIRECTORY, name, NULL);
        g_autoptr(McaRegistries) drop_in = read_file(host, path, error);
        if (drop_in == NULL)
            return NULL;
        mca_registries_take_tables(registries, drop_in);
    }
    return g_steal_pointer(&registries);
}

static gboolean
check_allowed(const McaRegistries *registries, const char *name, GError **error)
{
    const McaRegistry *table = mca_registries_match(registries, name);
    if (table == NULL || !table->blocked)
        return TRUE;
    return mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                    "%s is blocked in " MCA_REGISTRIES_CONF
                    " or a drop-in%s; unblock it, or name the image in "
                    "another registry",
                    table->prefix, table->mirrors->len > 0 ? ", and mirrors are not supported" : "");
}

McaEndpoint *
mca_endpoint_resolve(const McaImageRef *ref, McaTree *host, GError **error)
{
    g_autoptr(McaRegistries) registries = read_settings(host, error);
    if (registries == NULL)
        return NULL;

    g_autofree char *name = mca_image_ref_to_string(ref);
    const McaRegistry *table = mca_registries_match(registries, name);
    g_autofree char *located =
        table != NULL ? mca_registry_rewrite(table, table->location, name) : g_strdup(name);
    if (!check_allowed(registries, name, error) || !check_allowed(registries, located, error))
        return NULL;

    g_autoptr(GError) cause = NULL;
    McaImageRef *rewritten = mca_image_ref_parse(located, &cause);
    if (rewritten == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "its location in " MCA_REGISTRIES_CONF ": %s", cause->message));

    McaEndpoint *endpoint = g_new0(McaEndpoint, 1);
    endpoint->ref = rewritten;
    endpoint->insecure = table != NULL && table->insecure;
    return endpoint;
}

void
mca_endpoint_free(McaEndpoint *endpoint)
{
    mca_image_ref_free(endpoint->ref);
    g_free(endpoint);
}
