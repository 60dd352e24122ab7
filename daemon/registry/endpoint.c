#include "daemon/registry/endpoint.h"

#include "common/collections.h"
#include "common/error.h"
#include "common/image/proxy.h"
#include "common/image/registries.h"
#include "common/text.h"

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

char *
mca_endpoints_read_proxy_file(McaTree *host, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(host, MCA_PROXY_FILE, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return NULL;
    char *text = file->contents != NULL ? mca_text_decode(file->contents, error) : g_strdup("");
    if (text == NULL)
        g_prefix_error(error, MCA_PROXY_FILE ":");
    return text;
}

static void
endpoint_free(gpointer data)
{
    McaEndpoint *endpoint = data;
    mca_image_ref_free(endpoint->ref);
    g_free(endpoint);
}

static McaImageRef *
parse_located(const char *located, const char *location, GError **error)
{
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(located, NULL);
    /* A location that is no host would be taken for a path at docker.io. */
    if (ref == NULL || mca_image_ref_is_layout(ref) || strstr(located, ref->host) == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "a location in " MCA_REGISTRIES_CONF
                                 " or a drop-in makes it %.300s, which is no "
                                 "image in a registry; write HOST[:PORT][/PATH] for %.300s",
                                 located, location));
    return g_steal_pointer(&ref);
}

static gboolean
is_blocked(const McaRegistries *registries, const char *name)
{
    const McaRegistry *table = mca_registries_match(registries, name);
    return table != NULL && table->blocked;
}

/* Adds @name as @mirror has it, unless that is blocked. */
static gboolean
add_endpoint(GPtrArray *endpoints, const McaRegistries *registries, const McaRegistry *table,
             const McaMirror *mirror, const char *name, GError **error)
{
    g_autofree char *located = mca_registry_rewrite(table, mirror->location, name);
    if (is_blocked(registries, located))
        return TRUE;
    McaImageRef *ref = parse_located(located, mirror->location, error);
    if (ref == NULL)
        return FALSE;

    McaEndpoint *endpoint = g_new0(McaEndpoint, 1);
    *endpoint = (McaEndpoint){ref, mirror->insecure};
    g_ptr_array_add(endpoints, endpoint);
    return TRUE;
}

GPtrArray *
mca_endpoints_list(const McaImageRef *ref, McaTree *host, GError **error)
{
    g_autoptr(McaRegistries) registries = read_settings(host, error);
    if (registries == NULL)
        return NULL;

    g_autofree char *name = mca_image_ref_to_string(ref);
    const McaRegistry unlisted = {.prefix = ref->host, .location = ref->host, .mirrors = &(GPtrArray){0}};
    const McaRegistry *table = mca_registries_match(registries, name);
    if (table == NULL)
        table = &unlisted;

    g_autoptr(GPtrArray) endpoints = g_ptr_array_new_with_free_func(endpoint_free);
    McaMirrorUse other_use = ref->digest != NULL ? MCA_MIRROR_FOR_TAGS : MCA_MIRROR_FOR_DIGESTS;
    MCA_FOREACH (const McaMirror, mirror, table->mirrors)
        if (mirror->use != other_use && !add_endpoint(endpoints, registries, table, mirror, name, error))
            return NULL;
    const McaMirror own = {.location = table->location, .insecure = table->insecure};
    if (!table->blocked && !add_endpoint(endpoints, registries, table, &own, name, error))
        return NULL;

    if (endpoints->len == 0)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                                 "%s is blocked in " MCA_REGISTRIES_CONF
                                 " or a drop-in, and has no mirror for a pull "
                                 "by %s; unblock it, add a mirror, or name the image in another registry",
                                 table->location, ref->digest != NULL ? "digest" : "tag"));
    return g_steal_pointer(&endpoints);
}
