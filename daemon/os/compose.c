#include "daemon/os/compose.h"

#include "common/collections.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/layout.h"
#include "daemon/os/mtree.h"
#include "daemon/os/pull.h"
#include "policy/os/bootable.h"
#include "policy/os/extension-trees.h"

#include <string.h>
#include <sys/utsname.h>

typedef struct {
    const McaComposer *composer;
    McaStore *store;
    McaFindings *findings;
    McaBuild *build;
    struct utsname host;
    McaPuller puller;
} Job;

gboolean
mca_compose_report(McaFindings *findings, const GError *error)
{
    /* libostree's reserve of free space has no error code of its own. */
    if (g_error_matches(error, G_IO_ERROR, G_IO_ERROR_NO_SPACE) ||
        (error->domain == G_IO_ERROR && strstr(error->message, "min-free-space") != NULL))
        return mca_findings_refuse(findings, MCA_ERROR_NO_SPACE, "%s; free some space there", error->message);

    g_autoptr(GError) classified = g_error_copy(error);
    mca_classify_error(&classified, MCA_ERROR_STAGING_FAILED);
    return mca_findings_add_error(findings, classified);
}

static void
copy_names(GPtrArray *to, const GPtrArray *from)
{
    MCA_FOREACH (const char, name, from)
        g_ptr_array_add(to, g_strdup(name));
}

void
mca_compose_keep_image(McaOsSpec *spec, const McaOsSpec *booted)
{
    if (spec->image == NULL)
        mca_string_set(&spec->image, booted->image);
    if (spec->image_digest == NULL)
        mca_string_set(&spec->image_digest, booted->image_digest);
    if (spec->stream == NULL)
        mca_string_set(&spec->stream, booted->stream);
}

gboolean
mca_compose_same_additions(const McaOsSpec *a, const McaOsSpec *b)
{
    return g_str_equal(a->kernel_type, b->kernel_type) &&
           g_strv_equal((const char *const *)a->extensions, (const char *const *)b->extensions);
}

/* Returns a build for @spec, whose base is set if that of @booted serves. */
static McaBuild *
start_build(const McaBuild *booted, const McaOsSpec *spec)
{
    McaBuild *build = mca_build_new(spec);
    if (spec->image != NULL && !mca_os_spec_same_image(spec, booted->spec))
        return build;

    build->base = g_strdup(booted->base);
    copy_names(build->base_refs, booted->base_refs);
    mca_compose_keep_image(build->spec, booted->spec);
    return build;
}

McaBuild *
mca_compose_reuse(const McaBuild *booted, const McaOsSpec *spec)
{
    g_autoptr(McaBuild) build = start_build(booted, spec);
    if (build->base == NULL)
        return NULL;
    if (!mca_extension_trees_wanted(spec)) {
        build->commit = g_strdup(build->base);
        return g_steal_pointer(&build);
    }

    if (!mca_os_spec_same_extensions_image(spec, booted->spec) ||
        !mca_compose_same_additions(spec, booted->spec))
        return NULL;
    build->commit = g_strdup(booted->commit);
    copy_names(build->extension_refs, booted->extension_refs);
    return g_steal_pointer(&build);
}

/* Layers carry no labels, so a tree that has a policy is labelled by it. Returns the commit to deploy. */
static char *
label(McaStore *store, const char *commit, GVariant *metadata, GError **error)
{
    OstreeRepo *repo = mca_store_repo(store);
    g_autoptr(OstreeSePolicy) policy = ostree_sepolicy_new_from_commit(repo, commit, NULL, error);
    if (policy == NULL)
        return NULL;
    if (ostree_sepolicy_get_name(policy) == NULL)
        return g_strdup(commit);

    g_autoptr(OstreeRepoCommitModifier) modifier = ostree_repo_commit_modifier_new(0, NULL, NULL, NULL);
    ostree_repo_commit_modifier_set_sepolicy(modifier, policy);
    g_autoptr(GFile) source = NULL;
    g_autoptr(OstreeMutableTree) labelled = ostree_mutable_tree_new();
    if (!ostree_repo_read_commit(repo, commit, &source, NULL, NULL, error) ||
        !ostree_repo_write_directory_to_mtree(repo, source, labelled, modifier, NULL, error))
        return NULL;
    return mca_store_write_commit(store, labelled, metadata, error);
}

static char *
write_os(const Job *job, OstreeMutableTree *root, const char *version, GError **error)
{
    GVariantBuilder fields;
    g_variant_builder_init(&fields, G_VARIANT_TYPE_VARDICT);
    g_variant_builder_add(&fields, "{sv}", OSTREE_METADATA_KEY_BOOTABLE, g_variant_new_boolean(TRUE));
    /* It goes into the title of the boot entry, where a line break would start another key. */
    if (version != NULL && strpbrk(version, "\r\n") == NULL)
        g_variant_builder_add(&fields, "{sv}", OSTREE_COMMIT_META_KEY_VERSION, g_variant_new_string(version));
    g_autoptr(GVariant) metadata = g_variant_ref_sink(g_variant_builder_end(&fields));

    McaMtreeEntry selinux;
    if (!mca_mtree_find(root, "/usr/etc/selinux/config", &selinux, error))
        return NULL;
    g_autofree char *commit = mca_store_write_commit(job->store, root, metadata, error);
    if (commit == NULL || selinux.file == NULL || job->composer->for_preview)
        return g_steal_pointer(&commit);

    char *labelled = label(job->store, commit, metadata, error);
    return labelled != NULL ? labelled : mca_null(mca_prefix_error(error, "labelling the OS for SELinux"));
}

static gboolean
make_base(const Job *job)
{
    g_autoptr(GError) error = NULL;
    McaOsSpec *spec = job->build->spec;
    g_autoptr(McaImage) image = mca_pull(&job->puller, spec->image, spec->image_digest, &error);
    if (image == NULL)
        return mca_compose_report(job->findings, error);

    if (!mca_layout_convert(job->store, image->root, &error)) {
        if (!g_error_matches(error, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
            return mca_compose_report(job->findings, error);
        return mca_findings_refuse(job->findings, MCA_ERROR_IMAGE_NOT_BOOTABLE,
                                   "image %s is not bootable: %s; rebuild it with a directory there",
                                   spec->image, error->message);
    }
    g_autoptr(McaTree) tree = mca_commit_tree_new(job->store, image->root);
    if (!mca_bootable_check(tree, spec->image, job->findings))
        return FALSE;

    if (spec->stream == NULL)
        spec->stream = g_strdup(image->config->stream);
    copy_names(job->build->base_refs, image->refs);
    job->build->base = write_os(job, image->root, image->config->version, &error);
    return job->build->base != NULL || mca_compose_report(job->findings, error);
}

static gboolean
remove_kernel_copies(OstreeMutableTree *root, McaTree *tree, const char *directory, GError **error)
{
    g_autoptr(GPtrArray) names = mca_tree_list(tree, directory, error);
    if (names == NULL)
        return FALSE;
    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(directory, name, NULL);
        if ((g_str_has_prefix(name, "vmlinuz") || g_str_has_prefix(name, "initramfs")) &&
            !mca_mtree_remove(root, path, error))
            return FALSE;
    }
    return TRUE;
}

static gboolean
remove_kernel(OstreeMutableTree *root, McaTree *tree, GError **error)
{
    g_autoptr(GPtrArray) releases = mca_bootable_list_kernels(tree, "", error);
    if (releases == NULL)
        return FALSE;
    MCA_FOREACH (const char, release, releases) {
        g_autofree char *path = g_build_filename(MCA_MODULES_DIRECTORY, release, NULL);
        if (!mca_mtree_remove(root, path, error))
            return FALSE;
    }
    /* libostree looks for a kernel in these older places too. */
    return remove_kernel_copies(root, tree, "/usr/lib/ostree-boot", error) &&
           remove_kernel_copies(root, tree, "/boot", error);
}

static gboolean
overlay_usr(McaStore *store, OstreeMutableTree *root, const McaImage *image, const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(MCA_EXTENSIONS_DIRECTORY, name, "usr", NULL);
    McaMtreeEntry upper;
    if (!mca_mtree_find(image->root, path, &upper, error))
        return FALSE;

    const char *metadata = ostree_mutable_tree_get_metadata_checksum(upper.directory);
    OstreeMutableTree *lower = mca_mtree_make_directory(root, "/usr", metadata, NULL, error);
    const McaOverlay how = {.repo = mca_store_repo(store), .additive = TRUE};
    return lower != NULL && mca_mtree_overlay(&how, lower, upper.directory, "/usr", error);
}

/* @name has passed mca_extension_trees_check(). */
static gboolean
merge_tree(const Job *job, OstreeMutableTree *root, const McaImage *image, const char *name,
           McaError mismatch)
{
    g_autoptr(GError) error = NULL;
    if (overlay_usr(job->store, root, image, name, &error))
        return TRUE;
    if (!g_error_matches(error, MCA_ERROR, MCA_ERROR_PATH_CONFLICT))
        return mca_compose_report(job->findings, error);
    return mca_findings_refuse(
        job->findings, mismatch,
        "%s does not fit stream %s: %s; rebuild the extensions image with the path that the OS uses", name,
        mca_os_spec_describe_stream(job->build->spec), error->message);
}

static gboolean
merge_trees(const Job *job, OstreeMutableTree *root, McaTree *tree, const McaImage *image)
{
    g_autoptr(GError) error = NULL;
    const McaOsSpec *spec = job->build->spec;
    g_autofree char *kernel = mca_extension_trees_kernel(spec);
    if (kernel != NULL && !remove_kernel(root, tree, &error))
        return mca_compose_report(job->findings, error);

    gboolean ok = kernel == NULL || merge_tree(job, root, image, kernel, MCA_ERROR_KERNEL_TYPE_MISMATCH);
    for (char **name = spec->extensions; *name != NULL; name++)
        ok &= merge_tree(job, root, image, *name, MCA_ERROR_EXTENSION_MISMATCH);
    return ok;
}

static McaImage *
pull_extensions(const Job *job)
{
    g_autoptr(GError) error = NULL;
    const McaOsSpec *spec = job->build->spec;
    McaImage *image = mca_pull(&job->puller, spec->extensions_image, spec->extensions_digest, &error);
    if (image != NULL)
        return image;
    if (!g_error_matches(error, MCA_ERROR, MCA_ERROR_IMAGE_NOT_BOOTABLE))
        return mca_null(mca_compose_report(job->findings, error));

    /* It is for another architecture. */
    if (spec->extensions[0] != NULL)
        mca_findings_refuse(job->findings, MCA_ERROR_EXTENSION_MISMATCH,
                            "stream %s offers no extensions for this host: %s",
                            mca_os_spec_describe_stream(spec), error->message);
    if (!g_str_equal(spec->kernel_type, MCA_KERNEL_DEFAULT))
        mca_findings_refuse(job->findings, MCA_ERROR_KERNEL_TYPE_MISMATCH,
                            "stream %s offers only the default kernel for this host: %s",
                            mca_os_spec_describe_stream(spec), error->message);
    return NULL;
}

static char *
write_extended(const Job *job, OstreeMutableTree *root, GError **error)
{
    g_autoptr(GVariant) metadata = mca_store_read_metadata(job->store, job->build->base, error);
    if (metadata == NULL)
        return NULL;
    const char *version = NULL;
    g_variant_lookup(metadata, OSTREE_COMMIT_META_KEY_VERSION, "&s", &version);
    return write_os(job, root, version, error);
}

static gboolean
extend_base(const Job *job)
{
    g_autoptr(GError) error = NULL;
    McaBuild *build = job->build;
    g_autoptr(OstreeMutableTree) root =
        ostree_mutable_tree_new_from_commit(mca_store_repo(job->store), build->base, &error);
    if (root == NULL || !mca_layout_move_etc(job->store, root, &error))
        return mca_compose_report(job->findings, error);

    g_autoptr(McaTree) os = mca_commit_tree_new(job->store, root);
    McaExtensionTarget target = {
        .stream = mca_os_spec_describe_stream(build->spec), .machine = job->host.machine, .os = os};
    if (build->spec->extensions_image == NULL) {
        mca_extension_trees_check(&target, build->spec, job->findings);
        return FALSE;
    }

    g_autoptr(McaImage) image = pull_extensions(job);
    if (image == NULL)
        return FALSE;
    g_autoptr(McaTree) extensions = mca_commit_tree_new(job->store, image->root);
    target.extensions = extensions;
    if (!mca_extension_trees_check(&target, build->spec, job->findings) || !merge_trees(job, root, os, image))
        return FALSE;

    copy_names(build->extension_refs, image->refs);
    build->commit = write_extended(job, root, &error);
    return build->commit != NULL || mca_compose_report(job->findings, error);
}

McaBuild *
mca_compose(const McaComposer *composer, const McaOsSpec *spec)
{
    g_autoptr(McaBuild) build = start_build(composer->booted, spec);
    Job job = {
        .composer = composer, .store = composer->store, .findings = composer->findings, .build = build};
    uname(&job.host);
    job.puller = (McaPuller){composer->store, composer->host, job.host.machine, composer->progress};

    if (build->base == NULL && !make_base(&job))
        return NULL;
    if (!mca_extension_trees_wanted(spec))
        build->commit = g_strdup(build->base);
    else if (!extend_base(&job))
        return NULL;
    return g_steal_pointer(&build);
}
