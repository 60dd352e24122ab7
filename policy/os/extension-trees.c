#include "policy/os/extension-trees.h"

#include "common/collections.h"
#include "common/host/os-release.h"
#include "policy/os/bootable.h"

#include <string.h>

#define KERNEL_PREFIX "kernel-"
#define ANY "_any"

/* One tree of the image. At most one of the two faults is set. */
typedef struct {
    char *name; /* as a config gives it: the extension, or the kernel type */
    gboolean is_kernel;
    char *mismatch;
    char *incomplete;
} Offer;

static void
offer_free(gpointer data)
{
    Offer *offer = data;
    g_free(offer->name);
    g_free(offer->mismatch);
    g_free(offer->incomplete);
    g_free(offer);
}

char *
mca_extension_trees_kernel(const McaOsSpec *spec)
{
    if (g_str_equal(spec->kernel_type, MCA_KERNEL_DEFAULT))
        return NULL;
    return g_strconcat(KERNEL_PREFIX, spec->kernel_type, NULL);
}

gboolean
mca_extension_trees_wanted(const McaOsSpec *spec)
{
    return spec->extensions[0] != NULL || !g_str_equal(spec->kernel_type, MCA_KERNEL_DEFAULT);
}

static const char *
systemd_architecture(const char *machine)
{
    static const char *const names[][2] = {
        {"x86_64", "x86-64"}, {"aarch64", "arm64"}, {"ppc64le", "ppc64-le"},
        {"i686", "x86"},      {"armv7l", "arm"},
    };
    for (gsize i = 0; i < G_N_ELEMENTS(names); i++)
        if (g_str_equal(machine, names[i][0]))
            return names[i][1];
    return machine;
}

static char *
compare_field(GHashTable *extension, const char *key, const char *needed)
{
    const char *value = g_hash_table_lookup(extension, key);
    if (value == NULL)
        return g_strdup_printf("its extension-release has no %s, and the OS has %s=%s", key, key, needed);
    if (!g_str_equal(value, needed))
        return g_strdup_printf("it is built for %s=%s, and the OS has %s=%s", key, value, key, needed);
    return NULL;
}

char *
mca_extension_release_mismatch(GHashTable *extension, GHashTable *os, const char *machine)
{
    const char *architecture = g_hash_table_lookup(extension, "ARCHITECTURE");
    if (architecture != NULL && !g_str_equal(architecture, ANY) &&
        !g_str_equal(architecture, systemd_architecture(machine)))
        return compare_field(extension, "ARCHITECTURE", systemd_architecture(machine));

    if (g_strcmp0(g_hash_table_lookup(extension, "ID"), ANY) == 0)
        return NULL;
    const char *id = g_hash_table_lookup(os, "ID");
    char *other_os = compare_field(extension, "ID", id != NULL ? id : "linux");
    if (other_os != NULL)
        return other_os;

    const char *level = g_hash_table_lookup(os, "SYSEXT_LEVEL");
    if (level != NULL && g_hash_table_contains(extension, "SYSEXT_LEVEL"))
        return compare_field(extension, "SYSEXT_LEVEL", level);
    /* A rolling release has no version to match. */
    const char *version = g_hash_table_lookup(os, "VERSION_ID");
    return version != NULL ? compare_field(extension, "VERSION_ID", version) : NULL;
}

static char *
kernel_type_mismatch(const char *kernel_type, const char *machine)
{
    if (g_str_equal(kernel_type, MCA_KERNEL_64K_PAGES) && !g_str_equal(machine, "aarch64"))
        return g_strdup_printf("it exists only for aarch64, and this host is %s", machine);
    return NULL;
}

static gboolean
judge_release(const McaExtensionTarget *target, GHashTable *os, const char *top, Offer *offer, GError **error)
{
    g_autofree char *path = g_strconcat(top, MCA_EXTENSION_RELEASE_PREFIX, strrchr(top, '/') + 1, NULL);
    g_autofree char *text = mca_tree_read_text(target->extensions, path, error);
    if (text == NULL)
        return FALSE;

    g_autoptr(GHashTable) release = mca_os_release_parse(text);
    if (text[0] == '\0')
        offer->mismatch = g_strdup_printf("it has no %s to say which OS it is built for", path);
    else
        offer->mismatch = mca_extension_release_mismatch(release, os, target->machine);
    return TRUE;
}

static gboolean
judge_contents(const McaExtensionTarget *target, const char *top, Offer *offer, GError **error)
{
    g_autofree char *path = g_strconcat(top, "/usr/lib/os-release", NULL);
    g_autoptr(McaInode) identity = mca_tree_lookup(target->extensions, path, MCA_LOOKUP_METADATA, error);
    if (identity == NULL)
        return FALSE;
    if (identity->type != MCA_INODE_ABSENT) {
        offer->mismatch = g_strdup("it would replace the OS's /usr/lib/os-release");
        return TRUE;
    }
    if (offer->is_kernel)
        return mca_bootable_find_kernel_fault(target->extensions, top, &offer->incomplete, error);

    g_autoptr(GPtrArray) kernels = mca_bootable_list_kernels(target->extensions, top, error);
    if (kernels != NULL && kernels->len > 0)
        offer->mismatch = g_strdup("it holds a kernel, which only a kernel type may");
    return kernels != NULL;
}

static gboolean
add_offer(const McaExtensionTarget *target, GHashTable *os, const char *name, GPtrArray *offers,
          GError **error)
{
    g_autofree char *top = g_build_filename(MCA_EXTENSIONS_DIRECTORY, name, NULL);
    g_autofree char *usr_path = g_build_filename(top, "usr", NULL);
    g_autoptr(McaInode) usr = mca_tree_lookup(target->extensions, usr_path, MCA_LOOKUP_METADATA, error);
    if (usr == NULL || usr->type != MCA_INODE_DIRECTORY)
        return usr != NULL;

    Offer *offer = g_new0(Offer, 1);
    g_ptr_array_add(offers, offer);
    offer->is_kernel = g_str_equal(name, KERNEL_PREFIX MCA_KERNEL_REALTIME) ||
                       g_str_equal(name, KERNEL_PREFIX MCA_KERNEL_64K_PAGES);
    offer->name = g_strdup(offer->is_kernel ? name + strlen(KERNEL_PREFIX) : name);

    if (offer->is_kernel)
        offer->mismatch = kernel_type_mismatch(offer->name, target->machine);
    if (offer->mismatch == NULL && !judge_release(target, os, top, offer, error))
        return FALSE;
    return offer->mismatch != NULL || judge_contents(target, top, offer, error);
}

static GPtrArray *
list_offers(const McaExtensionTarget *target, GError **error)
{
    g_autoptr(GPtrArray) offers = g_ptr_array_new_with_free_func(offer_free);
    if (target->extensions == NULL)
        return g_steal_pointer(&offers);

    g_autoptr(GHashTable) os = mca_bootable_read_os_release(target->os, error);
    if (os == NULL)
        return NULL;
    g_autoptr(GPtrArray) names = mca_tree_list(target->extensions, MCA_EXTENSIONS_DIRECTORY, error);
    if (names == NULL)
        return NULL;
    MCA_FOREACH (const char, name, names)
        if (!add_offer(target, os, name, offers, error))
            return NULL;
    return g_steal_pointer(&offers);
}

static const Offer *
find_offer(const GPtrArray *offers, const char *name, gboolean is_kernel)
{
    MCA_FOREACH (const Offer, offer, offers)
        if (offer->is_kernel == is_kernel && g_str_equal(offer->name, name))
            return offer;
    return NULL;
}

static char *
describe_usable(const GPtrArray *offers, gboolean kernels)
{
    g_autoptr(GString) names = g_string_new(kernels ? MCA_KERNEL_DEFAULT : "");
    MCA_FOREACH (const Offer, offer, offers)
        if (offer->is_kernel == kernels && offer->mismatch == NULL && offer->incomplete == NULL)
            g_string_append_printf(names, "%s%s", names->len > 0 ? ", " : "", offer->name);
    return g_strdup(names->len > 0 ? names->str : "no extensions");
}

static const char *
describe_absence(const McaExtensionTarget *target)
{
    return target->extensions != NULL ? "its extensions image does not hold it"
                                      : "there is no extensions image (baseOSExtensionsContainerImage)";
}

static gboolean
check_extension(const McaExtensionTarget *target, const GPtrArray *offers, const char *name,
                McaFindings *findings)
{
    const Offer *offer = find_offer(offers, name, FALSE);
    if (offer != NULL && offer->mismatch == NULL)
        return TRUE;

    g_autofree char *usable = describe_usable(offers, FALSE);
    if (offer == NULL)
        return mca_findings_refuse(findings, MCA_ERROR_EXTENSION_UNAVAILABLE,
                                   "extension %s is not available in stream %s: %s; the stream offers %s; "
                                   "remove it from spec.extensions, or choose a stream that has it",
                                   name, target->stream, describe_absence(target), usable);
    return mca_findings_refuse(
        findings, MCA_ERROR_EXTENSION_MISMATCH,
        "extension %s does not fit stream %s: %s; the stream offers %s; remove it from "
        "spec.extensions, or use an extensions image that is built for this OS",
        name, target->stream, offer->mismatch, usable);
}

static gboolean
check_kernel(const McaExtensionTarget *target, const GPtrArray *offers, const char *type,
             McaFindings *findings)
{
    if (g_str_equal(type, MCA_KERNEL_DEFAULT))
        return TRUE;

    const Offer *offer = find_offer(offers, type, TRUE);
    g_autofree char *usable = describe_usable(offers, TRUE);
    g_autofree char *mismatch =
        offer != NULL ? g_strdup(offer->mismatch) : kernel_type_mismatch(type, target->machine);
    if (mismatch != NULL)
        return mca_findings_refuse(
            findings, MCA_ERROR_KERNEL_TYPE_MISMATCH,
            "kernel type %s does not fit stream %s: %s; the stream offers %s; change "
            "spec.kernelType, or use an extensions image that is built for this OS and host",
            type, target->stream, mismatch, usable);
    if (offer == NULL || offer->incomplete != NULL)
        return mca_findings_refuse(findings, MCA_ERROR_KERNEL_TYPE_UNAVAILABLE,
                                   "kernel type %s is not available in stream %s: %s; the stream offers %s; "
                                   "change spec.kernelType, or choose a stream that has it",
                                   type, target->stream,
                                   offer != NULL ? offer->incomplete : describe_absence(target), usable);
    return TRUE;
}

/* The index is depmod's work, which only the image's builder can do with the OS's own depmod. */
static gboolean
warn_of_modules(const McaExtensionTarget *target, const char *name, const char *release,
                McaFindings *findings, GError **error)
{
    g_autofree char *modules = g_build_filename(MCA_EXTENSIONS_DIRECTORY, name, MCA_MODULES_DIRECTORY, NULL);
    g_autofree char *index_path = g_build_filename(modules, release, "modules.dep.bin", NULL);
    g_autoptr(GPtrArray) releases = mca_tree_list(target->extensions, modules, error);
    g_autoptr(McaInode) index =
        releases != NULL ? mca_tree_lookup(target->extensions, index_path, MCA_LOOKUP_METADATA, error) : NULL;
    if (index == NULL)
        return FALSE;
    if (releases->len == 0 || index->type != MCA_INODE_ABSENT)
        return TRUE;

    if (g_ptr_array_find_with_equal_func(releases, release, g_str_equal, NULL))
        mca_findings_warn(findings,
                          "extension %s of stream %s adds kernel modules and no index, so modprobe will not "
                          "find them; add what depmod writes to " MCA_MODULES_DIRECTORY "/%s in its tree",
                          name, target->stream, release);
    else
        mca_findings_warn(findings,
                          "extension %s of stream %s has kernel modules for %s, and none for the kernel %s; "
                          "rebuild it for that kernel",
                          name, target->stream, (char *)releases->pdata[0], release);
    return TRUE;
}

static gboolean
check_modules(const McaExtensionTarget *target, const McaOsSpec *spec, McaFindings *findings, GError **error)
{
    g_autofree char *kernel = mca_extension_trees_kernel(spec);
    g_autofree char *top = kernel != NULL ? g_build_filename(MCA_EXTENSIONS_DIRECTORY, kernel, NULL) : NULL;
    g_autoptr(GPtrArray) releases = kernel != NULL ? mca_bootable_list_kernels(target->extensions, top, error)
                                                   : mca_bootable_list_kernels(target->os, "", error);
    if (releases == NULL)
        return FALSE;
    for (char **name = spec->extensions; *name != NULL && releases->len > 0; name++)
        if (!warn_of_modules(target, *name, releases->pdata[0], findings, error))
            return FALSE;
    return TRUE;
}

gboolean
mca_extension_trees_check(const McaExtensionTarget *target, const McaOsSpec *spec, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) offers = list_offers(target, &error);
    if (offers == NULL)
        return mca_findings_add_error(findings, error);

    gboolean ok = TRUE;
    for (char **name = spec->extensions; *name != NULL; name++)
        ok &= check_extension(target, offers, *name, findings);
    if (!check_kernel(target, offers, spec->kernel_type, findings) || !ok)
        return FALSE;
    return check_modules(target, spec, findings, &error) || mca_findings_add_error(findings, error);
}
