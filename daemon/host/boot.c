#include "daemon/host/boot.h"

#include "common/collections.h"
#include "common/host/grub-env.h"
#include "common/limits.h"
#include "policy/os/bootable.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define KERNELS "/boot/ostree"
#define SPARE_BYTES MCA_MIB /* for the entries and the boot loader's config */
#define MAX_FAILURE_CHARACTERS 500

static const char *const environments[] = {"/boot/grub2/grubenv", "/boot/grub/grubenv"};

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

/* In place, since GRUB itself writes to the block's sectors, and replays no journal to find them. */
static gboolean
overwrite(McaDisk *top, const char *path, GBytes *contents, GError **error)
{
    const char *name;
    g_autofree char *resolved = mca_tree_resolve(&top->tree, path, MCA_RESOLVE_ALL, error);
    if (resolved == NULL)
        return FALSE;

    g_auto(McaFd) parent = mca_disk_open_parent(top, resolved, &name);
    g_auto(McaFd) fd = parent >= 0 ? openat(parent, name, O_WRONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    return (fd >= 0 && mca_fd_write_all(fd, contents) && fsync(fd) == 0) ||
           mca_fail_errno(error, "writing %s", path);
}

static gboolean
set_tries_in(McaDisk *top, const char *path, guint tries, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(&top->tree, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL || file->contents == NULL)
        return file != NULL;

    /* GRUB reads no counter from a block that is damaged, so there is none to remove. */
    g_autoptr(GBytes) block = mca_grub_env_set_tries(file->contents, tries, tries > 0 ? error : NULL);
    if (block == NULL)
        return tries == 0 || mca_prefix_error(error, "%s", path);
    return g_bytes_equal(block, file->contents) || overwrite(top, path, block, error);
}

gboolean
mca_boot_set_tries(McaHost *host, guint tries, GError **error)
{
    g_autoptr(McaDisk) top = mca_disk_open(get_top(host), NULL, error);

    for (gsize i = 0; top != NULL && i < G_N_ELEMENTS(environments); i++)
        if (!set_tries_in(top, environments[i], tries, error))
            return FALSE;
    return top != NULL;
}

/* What only root may read is taken to match, since a warning must not be a guess. */
static gboolean
has_match(McaTree *top, const char *directory, const char *suffix, const char *pattern)
{
    g_autoptr(GPtrArray) names = mca_tree_list_following(top, directory, NULL);
    if (names == NULL)
        return TRUE;

    MCA_FOREACH (const char, name, names) {
        if (!g_str_has_suffix(name, suffix))
            continue;
        g_autofree char *path = g_build_filename(directory, name, NULL);
        g_autofree char *text = mca_tree_read_text(top, path, NULL);
        if (text == NULL || g_regex_match_simple(pattern, text, G_REGEX_MULTILINE | G_REGEX_RAW, 0))
            return TRUE;
    }
    return FALSE;
}

static gboolean
counts_boots(McaTree *top)
{
    for (gsize i = 0; i < G_N_ELEMENTS(environments); i++) {
        g_autofree char *directory = g_path_get_dirname(environments[i]);
        if (has_match(top, directory, "grubenv", "^# GRUB") &&
            has_match(top, directory, ".cfg", "^[^#]*boot_counter"))
            return TRUE;
    }
    return FALSE;
}

void
mca_boot_check_fallback(McaHost *host, McaFindings *findings)
{
    g_autoptr(McaDisk) top = host->var != NULL ? mca_disk_open(get_top(host), NULL, NULL) : NULL;
    if (top == NULL)
        return;

    if (!counts_boots(&top->tree))
        mca_findings_warn(
            findings,
            "the boot loader would not fall back from an OS that does not boot; give GRUB a grubenv, and "
            "add " MCA_DEFAULTS_DIR "/grub-fallback.cfg to its config");
    if (!has_match(&top->tree, "/boot/loader/entries", ".conf", "^options.* panic=-?[1-9]"))
        mca_findings_warn(findings,
                          "a kernel that panics would not reboot, and so not fall back; add panic=10 to "
                          "spec.kernelArguments");
}
