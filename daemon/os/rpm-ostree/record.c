#include "daemon/os/rpm-ostree/record.h"

#include "common/collections.h"
#include "common/document/json.h"
#include "common/image/image-ref.h"
#include "common/paths.h"
#include "daemon/host/disk.h"
#include "daemon/os/libostree.h"
#include "policy/os/bootable.h"
#include "policy/rpm/release.h"

#include <string.h>

#define GROUP "mcagent-packages"

static void
read_names(GKeyFile *origin, const char *key, GHashTable *names)
{
    g_auto(GStrv) list = g_key_file_get_string_list(origin, GROUP, key, NULL, NULL);
    g_autoptr(GHashTable) found = mca_names_new((const char *const *)list);
    mca_names_add_all(names, found);
}

static void
write_names(GKeyFile *origin, const char *key, GHashTable *names)
{
    g_auto(GStrv) list = mca_names_to_strv(names);
    g_key_file_set_string_list(origin, GROUP, key, (const char *const *)list, g_strv_length(list));
}

static McaRpmLayers *
read_layers(OstreeDeployment *deployment)
{
    GKeyFile *origin = ostree_deployment_get_origin(deployment);
    McaRpmLayers *layers = mca_rpm_layers_new();
    read_names(origin, "extensions", layers->extensions);
    read_names(origin, "kernel", layers->kernel);
    read_names(origin, "removals", layers->removals);
    return layers;
}

/* A commit with layered packages has the image's as its parent. */
static char *
find_base(OstreeRepo *repo, const char *commit, GError **error)
{
    g_autoptr(GVariant) object = NULL;
    if (!ostree_repo_load_variant(repo, OSTREE_OBJECT_TYPE_COMMIT, commit, &object, error))
        return NULL;
    g_autoptr(GVariant) metadata = g_variant_get_child_value(object, 0);
    gboolean layered = FALSE;
    g_variant_lookup(metadata, "rpmostree.clientlayer", "b", &layered);
    char *parent = layered ? ostree_commit_get_parent(object) : NULL;
    return parent != NULL ? parent : g_strdup(commit);
}

static char *
find_manifest_digest(OstreeRepo *repo, const char *base)
{
    g_autoptr(GVariant) object = NULL;
    if (!ostree_repo_load_variant(repo, OSTREE_OBJECT_TYPE_COMMIT, base, &object, NULL))
        return NULL;
    g_autoptr(GVariant) metadata = g_variant_get_child_value(object, 0);
    const char *digest = NULL;
    g_variant_lookup(metadata, "ostree.manifest-digest", "&s", &digest);
    return mca_image_digest_is_valid(digest) ? g_strdup(digest) : NULL;
}

gboolean
mca_rpm_record_find_release(const McaDeployments *deployments, const char *commit, char **release,
                            GError **error)
{
    g_autoptr(McaTree) tree = mca_libostree_open_commit(deployments, commit, error);
    g_autoptr(GHashTable) fields = tree != NULL ? mca_bootable_read_os_release(tree, error) : NULL;
    if (fields != NULL)
        *release = mca_rpm_release_of_os(fields);
    return fields != NULL;
}

/* NULL if there is none that can be read, which the planner reports. */
static json_t *
read_current_config(McaTree *booted)
{
    g_autoptr(McaInode) file = mca_tree_follow(booted, MCA_CURRENT_CONFIG, MCA_LOOKUP_CONTENTS, NULL);
    return file != NULL && file->contents != NULL ? mca_json_load(file->contents, NULL) : NULL;
}

/* Only the config tells an extension from the same package that an admin layered. */
static McaRpmLayers *
recognize(const McaDeployments *deployments, OstreeDeployment *deployment, McaBuild *build, GError **error)
{
    g_autoptr(McaRpmRequests) requests =
        mca_rpm_requests_from_origin(ostree_deployment_get_origin(deployment));
    if (g_hash_table_size(requests->packages) == 0)
        return mca_rpm_layers_new();

    g_autofree char *release = NULL;
    g_autoptr(GFile) root =
        ostree_sysroot_get_deployment_directory(deployments->sysroot, deployments->booted);
    g_autoptr(McaDisk) booted = mca_disk_open(g_file_peek_path(root), NULL, error);
    if (booted == NULL || !mca_rpm_record_find_release(deployments, build->commit, &release, error))
        return NULL;

    /* A faulty table stops the next staging, but must not stop a shutdown or a boot. */
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(&booted->tree, release, NULL);
    if (table == NULL)
        table = mca_rpm_table_load(NULL, release, NULL);

    g_autoptr(json_t) config = read_current_config(&booted->tree);
    g_auto(GStrv) names = mca_json_to_strv(mca_json_get(config, "spec.extensions"));
    mca_string_set(&build->spec->extensions_image,
                   mca_json_get_string(config, "spec.baseOSExtensionsContainerImage"));
    return mca_rpm_layers_recognize(table, requests, (const char *const *)names, build->spec);
}

/* The last verified deployment is pinned, so its record outlives what an admin stages. */
static OstreeDeployment *
find_recorded(const McaDeployments *deployments)
{
    MCA_FOREACH (OstreeDeployment, deployment, deployments->finalized)
        if (mca_origin_has_record(deployment) && ostree_deployment_is_pinned(deployment))
            return deployment;
    return NULL;
}

static gboolean
inherit(OstreeDeployment *recorded, McaBuild *build, McaRpmLayers *layers, GError **error)
{
    g_autoptr(McaBuild) earlier = mca_origin_read(recorded, error);
    if (earlier == NULL)
        return FALSE;

    g_autoptr(McaRpmLayers) ours = read_layers(recorded);
    g_autoptr(McaRpmRequests) requests = mca_rpm_requests_from_origin(ostree_deployment_get_origin(recorded));
    g_autoptr(GHashTable) foreign = mca_rpm_layers_foreign(ours, requests);
    mca_names_remove_all(layers->extensions, foreign);
    if (!g_str_equal(earlier->base, build->base))
        return TRUE;

    McaOsSpec *spec = build->spec;
    mca_string_set(&spec->image, earlier->spec->image);
    mca_string_set(&spec->image_digest, earlier->spec->image_digest);
    mca_string_set(&spec->stream, earlier->spec->stream);
    mca_string_set(&spec->extensions_image, earlier->spec->extensions_image);
    mca_string_set(&spec->extensions_digest, earlier->spec->extensions_digest);
    return TRUE;
}

static McaRpmLayers *
reconstruct(const McaDeployments *deployments, OstreeDeployment *deployment, McaBuild *build, GError **error)
{
    OstreeRepo *repo = ostree_sysroot_repo(deployments->sysroot);
    g_free(build->base);
    build->base = find_base(repo, build->commit, error);
    if (build->base == NULL)
        return NULL;
    if (build->spec->image != NULL && strchr(build->spec->image, '@') == NULL)
        build->spec->image_digest = find_manifest_digest(repo, build->base);

    g_autoptr(McaRpmLayers) layers = recognize(deployments, deployment, build, error);
    OstreeDeployment *recorded = find_recorded(deployments);
    if (layers == NULL || (recorded != NULL && !inherit(recorded, build, layers, error)))
        return NULL;
    return g_steal_pointer(&layers);
}

McaBuild *
mca_rpm_record_read(const McaDeployments *deployments, OstreeDeployment *deployment, McaRpmLayers **ours,
                    GError **error)
{
    g_autoptr(McaBuild) build = mca_origin_read(deployment, error);
    if (build == NULL)
        return NULL;
    g_autoptr(McaRpmLayers) layers = mca_origin_has_record(deployment)
                                         ? read_layers(deployment)
                                         : reconstruct(deployments, deployment, build, error);
    if (layers == NULL)
        return NULL;
    if (ours != NULL)
        *ours = g_steal_pointer(&layers);
    return g_steal_pointer(&build);
}

GKeyFile *
mca_rpm_record_new(const McaDeployments *deployments, const McaOsSpec *spec, const McaRpmLayers *ours,
                   GError **error)
{
    g_autoptr(McaBuild) build = mca_build_new(spec);
    build->commit = g_strdup(ostree_deployment_get_csum(deployments->staged));
    build->base = find_base(ostree_sysroot_repo(deployments->sysroot), build->commit, error);
    if (build->base == NULL)
        return NULL;

    GKeyFile *origin = mca_origin_adopt(build, deployments->staged);
    write_names(origin, "extensions", ours->extensions);
    write_names(origin, "kernel", ours->kernel);
    write_names(origin, "removals", ours->removals);
    return origin;
}
