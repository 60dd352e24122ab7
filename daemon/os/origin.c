#include "daemon/os/origin.h"

#include "common/collections.h"
#include "common/config/kargs.h"
#include "common/error.h"
#include "common/image/image-ref.h"

#define GROUP "mcagent"

/* Tools drop this group when they carry an origin over to a new deployment, so what is in it stays with one.
 */
#define TRANSIENT OSTREE_ORIGIN_TRANSIENT_GROUP
#define KEY_ID "mcagent-id"
#define KEY_OUR_PIN "mcagent-pinned"

McaBuild *
mca_build_new(const McaOsSpec *spec)
{
    McaBuild *build = g_new0(McaBuild, 1);
    build->spec = mca_os_spec_copy(spec);
    build->base_refs = g_ptr_array_new_with_free_func(g_free);
    build->extension_refs = g_ptr_array_new_with_free_func(g_free);
    return build;
}

void
mca_build_free(McaBuild *build)
{
    mca_os_spec_free(build->spec);
    g_free(build->commit);
    g_free(build->base);
    g_ptr_array_unref(build->base_refs);
    g_ptr_array_unref(build->extension_refs);
    g_free(build);
}

static char *
get_string(OstreeDeployment *deployment, const char *group, const char *key)
{
    GKeyFile *origin = ostree_deployment_get_origin(deployment);
    return origin != NULL ? g_key_file_get_string(origin, group, key, NULL) : NULL;
}

gboolean
mca_origin_has_record(OstreeDeployment *deployment)
{
    g_autofree char *commit = get_string(deployment, GROUP, "commit");
    return g_strcmp0(commit, ostree_deployment_get_csum(deployment)) == 0;
}

static char *
get_base(OstreeDeployment *deployment)
{
    g_autofree char *base =
        mca_origin_has_record(deployment) ? get_string(deployment, GROUP, "base-commit") : NULL;
    if (base != NULL && ostree_validate_checksum_string(base, NULL))
        return g_steal_pointer(&base);
    return g_strdup(ostree_deployment_get_csum(deployment));
}

static void
read_refs(GKeyFile *origin, const char *key, GPtrArray *refs)
{
    g_auto(GStrv) names = g_key_file_get_string_list(origin, GROUP, key, NULL, NULL);
    for (gsize i = 0; names != NULL && names[i] != NULL; i++)
        g_ptr_array_add(refs, g_strdup(names[i]));
}

static void
read_record(GKeyFile *origin, McaBuild *build)
{
    McaOsSpec *spec = build->spec;
    spec->image = g_key_file_get_string(origin, GROUP, "image", NULL);
    spec->extensions_image = g_key_file_get_string(origin, GROUP, "extensions-image", NULL);
    spec->image_digest = g_key_file_get_string(origin, GROUP, "image-digest", NULL);
    spec->extensions_digest = g_key_file_get_string(origin, GROUP, "extensions-digest", NULL);
    spec->stream = g_key_file_get_string(origin, GROUP, "stream", NULL);

    g_autofree char *kernel_type = g_key_file_get_string(origin, GROUP, "kernel-type", NULL);
    if (kernel_type != NULL)
        mca_string_set(&spec->kernel_type, kernel_type);
    GStrv extensions = g_key_file_get_string_list(origin, GROUP, "extensions", NULL, NULL);
    if (extensions != NULL) {
        g_strfreev(spec->extensions);
        spec->extensions = extensions;
    }
    read_refs(origin, "base-refs", build->base_refs);
    read_refs(origin, "extension-refs", build->extension_refs);
}

static GStrv
read_kargs(OstreeDeployment *deployment, GError **error)
{
    OstreeBootconfigParser *entry = ostree_deployment_get_bootconfig(deployment);
    const char *options = entry != NULL ? ostree_bootconfig_parser_get(entry, "options") : NULL;
    g_auto(GStrv) all = mca_kargs_split(options != NULL ? options : "", NULL);
    if (all == NULL)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST,
                     "the kernel arguments of deployment %s have a double quote that is not closed; "
                     "correct its entry in /boot/loader/entries",
                     ostree_deployment_get_csum(deployment)));

    g_autoptr(GStrvBuilder) kargs = g_strv_builder_new();
    for (char **argument = all; *argument != NULL; argument++)
        if (!g_str_has_prefix(*argument, "ostree="))
            g_strv_builder_add(kargs, *argument);
    return g_strv_builder_end(kargs);
}

char *
mca_origin_get_image(OstreeDeployment *deployment)
{
    g_autofree char *container = get_string(deployment, "origin", "container-image-reference");
    return container != NULL ? mca_image_ref_from_ostree(container) : NULL;
}

McaBuild *
mca_origin_read(OstreeDeployment *deployment, GError **error)
{
    GStrv kargs = read_kargs(deployment, error);
    if (kargs == NULL)
        return NULL;

    g_autoptr(McaOsSpec) plain = mca_os_spec_new();
    McaBuild *build = mca_build_new(plain);
    g_strfreev(build->spec->kargs);
    build->spec->kargs = kargs;
    build->commit = g_strdup(ostree_deployment_get_csum(deployment));
    build->base = get_base(deployment);

    if (mca_origin_has_record(deployment))
        read_record(ostree_deployment_get_origin(deployment), build);
    else
        build->spec->image = mca_origin_get_image(deployment);
    return build;
}

static GKeyFile *
copy_origin(OstreeDeployment *deployment)
{
    GKeyFile *copy = g_key_file_new();
    GKeyFile *origin = ostree_deployment_get_origin(deployment);
    if (origin != NULL) {
        gsize size;
        g_autofree char *text = g_key_file_to_data(origin, &size, NULL);
        g_key_file_load_from_data(copy, text, size, G_KEY_FILE_NONE, NULL);
    }
    return copy;
}

static void
set_if_known(GKeyFile *origin, const char *key, const char *value)
{
    if (value != NULL)
        g_key_file_set_string(origin, GROUP, key, value);
}

static void
set_list(GKeyFile *origin, const char *key, gconstpointer strings, gsize count)
{
    if (count > 0)
        g_key_file_set_string_list(origin, GROUP, key, strings, count);
}

static void
write_record(GKeyFile *origin, const McaBuild *build)
{
    const McaOsSpec *spec = build->spec;
    set_if_known(origin, "commit", build->commit);
    set_if_known(origin, "base-commit", build->base);
    set_if_known(origin, "image", spec->image);
    set_if_known(origin, "extensions-image", spec->extensions_image);
    set_if_known(origin, "image-digest", spec->image_digest);
    set_if_known(origin, "extensions-digest", spec->extensions_digest);
    set_if_known(origin, "stream", spec->stream);
    set_if_known(origin, "kernel-type", spec->kernel_type);
    set_list(origin, "extensions", spec->extensions, g_strv_length(spec->extensions));
    set_list(origin, "base-refs", build->base_refs->pdata, build->base_refs->len);
    set_list(origin, "extension-refs", build->extension_refs->pdata, build->extension_refs->len);

    /* ostree's own name, COMMIT.SERIAL, is given out again once a deployment has gone. */
    g_autofree char *unique = g_uuid_string_random();
    g_autofree char *id = g_strdup_printf("%.12s-%.8s", build->commit, unique);
    g_key_file_set_string(origin, TRANSIENT, KEY_ID, id);
}

GKeyFile *
mca_origin_new(const McaBuild *build, OstreeDeployment *booted)
{
    g_autofree char *booted_base = get_base(booted);
    GKeyFile *origin = g_str_equal(build->base, booted_base) ? copy_origin(booted) : g_key_file_new();
    ostree_deployment_origin_remove_transient_state(origin);
    g_key_file_remove_group(origin, GROUP, NULL);
    /* `ostree admin upgrade` shows this as its reason to refuse. */
    if (!g_key_file_has_group(origin, "origin"))
        g_key_file_set_string(origin, "origin", "unconfigured-state", "This host is updated by mcagent");

    write_record(origin, build);
    return origin;
}

GKeyFile *
mca_origin_adopt(const McaBuild *build, OstreeDeployment *staged)
{
    GKeyFile *origin = copy_origin(staged);
    g_key_file_remove_group(origin, GROUP, NULL);
    write_record(origin, build);
    return origin;
}

gboolean
mca_origin_is_ours(OstreeDeployment *deployment)
{
    g_autofree char *id = get_string(deployment, TRANSIENT, KEY_ID);
    return id != NULL && mca_origin_has_record(deployment);
}

char *
mca_origin_get_id(OstreeDeployment *deployment)
{
    if (mca_origin_is_ours(deployment))
        return get_string(deployment, TRANSIENT, KEY_ID);
    return g_strdup_printf("%s/%s.%d", ostree_deployment_get_osname(deployment),
                           ostree_deployment_get_csum(deployment),
                           ostree_deployment_get_deployserial(deployment));
}

gboolean
mca_origin_set_pinned(OstreeSysroot *sysroot, OstreeDeployment *deployment, gboolean pinned, GError **error)
{
    g_autoptr(GKeyFile) origin = copy_origin(deployment);
    if (pinned ? ostree_deployment_is_pinned(deployment)
               : !g_key_file_has_key(origin, TRANSIENT, KEY_OUR_PIN, NULL))
        return TRUE;

    /* Both in one write, or a crash would leave our pin looking like an admin's. */
    g_key_file_set_boolean(origin, TRANSIENT, "pinned", pinned);
    if (pinned)
        g_key_file_set_boolean(origin, TRANSIENT, KEY_OUR_PIN, TRUE);
    else
        g_key_file_remove_key(origin, TRANSIENT, KEY_OUR_PIN, NULL);
    return ostree_sysroot_write_origin_file(sysroot, deployment, origin, NULL, error);
}
