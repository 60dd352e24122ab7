#include "policy/os/bootable.h"

#include "common/collections.h"
#include "common/host/os-release.h"

static gboolean
has_type(McaTree *tree, const char *path, McaInodeType type, gboolean *found, GError **error)
{
    g_autoptr(McaInode) inode = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, error);
    *found = inode != NULL && inode->type == type;
    return inode != NULL;
}

GPtrArray *
mca_bootable_list_kernels(McaTree *tree, const char *top, GError **error)
{
    g_autofree char *modules = g_strconcat(top, MCA_MODULES_DIRECTORY, NULL);
    g_autoptr(GPtrArray) names = mca_tree_list(tree, modules, error);
    if (names == NULL)
        return NULL;

    g_autoptr(GPtrArray) releases = g_ptr_array_new_with_free_func(g_free);
    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(modules, name, "vmlinuz", NULL);
        gboolean found;
        if (!has_type(tree, path, MCA_INODE_FILE, &found, error))
            return NULL;
        if (found)
            g_ptr_array_add(releases, g_strdup(name));
    }
    return g_steal_pointer(&releases);
}

gboolean
mca_bootable_find_kernel_fault(McaTree *tree, const char *top, char **fault, GError **error)
{
    g_autoptr(GPtrArray) releases = mca_bootable_list_kernels(tree, top, error);
    if (releases == NULL)
        return FALSE;
    if (releases->len == 0) {
        *fault = g_strdup_printf("it has no kernel at %s" MCA_MODULES_DIRECTORY "/KVER/vmlinuz", top);
        return TRUE;
    }
    if (releases->len > 1) {
        *fault = g_strdup_printf("it has more than one kernel (%s, %s) in %s" MCA_MODULES_DIRECTORY,
                                 (char *)releases->pdata[0], (char *)releases->pdata[1], top);
        return TRUE;
    }

    g_autofree char *path =
        g_strconcat(top, MCA_MODULES_DIRECTORY "/", releases->pdata[0], "/initramfs.img", NULL);
    gboolean found;
    if (!has_type(tree, path, MCA_INODE_FILE, &found, error))
        return FALSE;
    *fault = found ? NULL : g_strdup_printf("it has no %s", path);
    return TRUE;
}

GHashTable *
mca_bootable_read_os_release(McaTree *tree, GError **error)
{
    g_autofree char *text = mca_tree_read_text(tree, "/usr/lib/os-release", error);
    if (text != NULL && text[0] == '\0') {
        g_free(text);
        text = mca_tree_read_text(tree, "/usr/etc/os-release", error);
    }
    return text != NULL ? mca_os_release_parse(text) : NULL;
}

static gboolean
list_faults(McaTree *tree, GPtrArray *faults, GError **error)
{
    char *kernel_fault = NULL;
    if (!mca_bootable_find_kernel_fault(tree, "", &kernel_fault, error))
        return FALSE;
    if (kernel_fault != NULL)
        g_ptr_array_add(faults, kernel_fault);

    g_autoptr(GHashTable) release = mca_bootable_read_os_release(tree, error);
    if (release == NULL)
        return FALSE;
    if (!g_hash_table_contains(release, "ID") && !g_hash_table_contains(release, "PRETTY_NAME"))
        g_ptr_array_add(faults, g_strdup("it has no /usr/lib/os-release with ID or PRETTY_NAME"));

    gboolean has_sysroot;
    gboolean has_defaults;
    if (!has_type(tree, "/sysroot", MCA_INODE_DIRECTORY, &has_sysroot, error) ||
        !has_type(tree, "/usr/etc", MCA_INODE_DIRECTORY, &has_defaults, error))
        return FALSE;
    if (!has_sysroot)
        g_ptr_array_add(faults, g_strdup("it has no /sysroot directory"));
    if (!has_defaults)
        g_ptr_array_add(faults, g_strdup("it has neither /etc nor /usr/etc"));
    return TRUE;
}

gboolean
mca_bootable_check(McaTree *tree, const char *image, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GPtrArray) faults = g_ptr_array_new_with_free_func(g_free);
    if (!list_faults(tree, faults, &error))
        return mca_findings_add_error(findings, error);

    MCA_FOREACH (const char, fault, faults)
        mca_findings_refuse(findings, MCA_ERROR_IMAGE_NOT_BOOTABLE,
                            "image %s is not bootable: %s; rebuild it, or name a bootable OS image", image,
                            fault);
    return faults->len == 0;
}
