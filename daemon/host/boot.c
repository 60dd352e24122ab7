#include "daemon/host/boot.h"

#include "common/collections.h"
#include "common/limits.h"
#include "policy/bootable.h"

#include <sys/statvfs.h>

#define KERNELS "/boot/ostree"
#define SPARE_BYTES MCA_MIB /* for the entries and the boot loader's config */
#define MAX_FAILURE_CHARACTERS 500

/* A sysroot's boot directory lies beside its deployments, not in them. */
static const char *
get_top(const McaHost *host)
{
    return host->root != NULL ? host->root : "/";
}

static guint64
get_size(McaTree *tree, char *taken_path)
{
    g_autofree char *path = taken_path;
    g_autoptr(McaInode) inode = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, NULL);
    return inode != NULL && inode->type == MCA_INODE_FILE ? inode->size : 0;
}

/* Nothing, if another deployment has put the same kernel and initramfs there. */
static guint64
weigh_kernel(McaTree *top, McaTree *image, const char *release)
{
    guint64 kernel = get_size(image, g_strdup_printf(MCA_MODULES_DIRECTORY "/%s/vmlinuz", release));
    guint64 initramfs = get_size(image, g_strdup_printf(MCA_MODULES_DIRECTORY "/%s/initramfs.img", release));
    g_autoptr(GPtrArray) installed = mca_tree_list_following(top, KERNELS, NULL);

    for (guint i = 0; installed != NULL && i < installed->len; i++) {
        const char *name = installed->pdata[i];
        if (get_size(top, g_strdup_printf(KERNELS "/%s/vmlinuz-%s", name, release)) == kernel &&
            get_size(top, g_strdup_printf(KERNELS "/%s/initramfs-%s.img", name, release)) == initramfs)
            return 0;
    }
    return kernel + initramfs + SPARE_BYTES;
}

void
mca_boot_check_room(McaHost *host, McaTree *image, McaFindings *findings)
{
    g_autofree char *boot = g_build_filename(get_top(host), "boot", NULL);
    g_autoptr(McaDisk) top = mca_disk_open(get_top(host), NULL, NULL);
    g_autoptr(GPtrArray) releases = mca_bootable_list_kernels(image, "", NULL);
    struct statvfs info;
    if (top == NULL || releases == NULL || releases->len == 0 || statvfs(boot, &info) < 0)
        return;

    /* The blocks that are kept for root count, since root writes the kernel. */
    guint64 free_bytes = (guint64)info.f_bfree * info.f_frsize;
    guint64 needed_bytes = weigh_kernel(&top->tree, image, releases->pdata[0]);
    if (needed_bytes <= free_bytes)
        return;

    g_autofree char *needed = g_format_size_full(needed_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *left = g_format_size_full(free_bytes, G_FORMAT_SIZE_IEC_UNITS);
    mca_findings_refuse(
        findings, MCA_ERROR_NO_SPACE,
        "/boot has %s free, and kernel %s needs %s; make room there, such as by removing an old "
        "deployment with `ostree admin undeploy`",
        left, (const char *)releases->pdata[0], needed);
}

char *
mca_boot_read_failure(McaHost *host)
{
    g_autoptr(McaDisk) top = mca_disk_open(get_top(host), NULL, NULL);
    g_autofree char *text =
        top != NULL ? mca_tree_read_text(&top->tree, KERNELS "/finalize-failure.stamp", NULL) : NULL;
    if (text == NULL || g_strstrip(text)[0] == '\0')
        return NULL;

    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return g_utf8_substring(valid, 0, MIN(g_utf8_strlen(valid, -1), MAX_FAILURE_CHARACTERS));
}
