#include "policy/os/live-image.h"

#include "common/collections.h"
#include "common/paths.h"

#define DEFAULTS "/usr/etc"

typedef struct {
    McaTree *booted;
    McaTree *next;
    GPtrArray *paths;
} Comparison;

/* Nothing that runs depends on these, or they only follow from other files, which are compared. */
static const char *const leftovers[] = {
    "/dev",
    "/proc",
    "/run",
    "/sys",
    "/sysroot",
    "/tmp",
    "/var",
    "/usr/lib/sysimage",
    "/usr/share/buildinfo",
    "/usr/share/factory/var",
    "/usr/share/rpm",
    DEFAULTS "/.ignition-result.json",
    DEFAULTS "/.pwd.lock",
    DEFAULTS "/.updated",
    DEFAULTS "/group-",
    DEFAULTS "/gshadow-",
    DEFAULTS "/ld.so.cache",
    DEFAULTS "/mtab",
    DEFAULTS "/passwd-",
    DEFAULTS "/shadow-",
    NULL,
};

/* A builder mounts its own files over these, and leaves the mount points. */
static const char *const mount_points[] = {DEFAULTS "/hostname", DEFAULTS "/hosts", DEFAULTS "/resolv.conf",
                                           NULL};

static gboolean
leads_to_leftover(const char *directory)
{
    for (const char *const *leftover = leftovers; *leftover != NULL; leftover++)
        if (mca_path_is_within(*leftover, directory))
            return TRUE;
    return FALSE;
}

static gboolean
is_blank(const McaInode *inode)
{
    return inode->type == MCA_INODE_ABSENT || (inode->type == MCA_INODE_FILE && inode->size == 0);
}

/* A label follows from the path and the policy, and a preview has none. */
static gboolean
has_xattrs_of(GVariant *all, GVariant *some)
{
    for (gsize i = 0; some != NULL && i < g_variant_n_children(some); i++) {
        g_autoptr(GVariant) wanted = g_variant_get_child_value(some, i);
        g_autoptr(GVariant) name = g_variant_get_child_value(wanted, 0);
        gboolean found = g_str_equal(g_variant_get_bytestring(name), "security.selinux");

        for (gsize k = 0; !found && all != NULL && k < g_variant_n_children(all); k++) {
            g_autoptr(GVariant) other = g_variant_get_child_value(all, k);
            found = g_variant_equal(wanted, other);
        }
        if (!found)
            return FALSE;
    }
    return TRUE;
}

static gboolean
is_same(const Comparison *comparison, const char *path)
{
    g_autoptr(McaInode) before = mca_tree_lookup(comparison->booted, path, MCA_LOOKUP_CONTENTS, NULL);
    g_autoptr(McaInode) after = mca_tree_lookup(comparison->next, path, MCA_LOOKUP_CONTENTS, NULL);

    return before != NULL && after != NULL && mca_inode_equal(before, after) &&
           has_xattrs_of(before->xattrs, after->xattrs) && has_xattrs_of(after->xattrs, before->xattrs);
}

static gboolean compare(const Comparison *comparison, const char *path);

static gboolean
compare_children(const Comparison *comparison, const char *path)
{
    g_autoptr(GPtrArray) names = mca_tree_list(comparison->booted, path, NULL);
    GPtrArray *more = names != NULL ? mca_tree_list(comparison->next, path, NULL) : NULL;
    if (more == NULL)
        return FALSE;
    g_ptr_array_extend_and_steal(names, more);
    mca_strings_sort(names);

    const char *previous = "";
    MCA_FOREACH (const char, name, names) {
        g_autofree char *child = g_build_filename(path, name, NULL);
        if (!g_str_equal(name, previous) && !compare(comparison, child))
            return FALSE;
        previous = name;
    }
    return TRUE;
}

static gboolean
compare(const Comparison *comparison, const char *path)
{
    if (g_strv_contains(leftovers, path))
        return TRUE;

    g_autoptr(McaInode) before = mca_tree_lookup(comparison->booted, path, MCA_LOOKUP_METADATA, NULL);
    g_autoptr(McaInode) after = mca_tree_lookup(comparison->next, path, MCA_LOOKUP_METADATA, NULL);
    if (before == NULL || after == NULL)
        return FALSE;
    if ((before->checksum != NULL && g_strcmp0(before->checksum, after->checksum) == 0) ||
        (g_strv_contains(mount_points, path) && is_blank(before) && is_blank(after)))
        return TRUE;

    /* A directory that comes or goes may be there for a leftover's sake alone, so what is in it decides. */
    gboolean for_its_children = (before->type == MCA_INODE_DIRECTORY && after->type == MCA_INODE_ABSENT) ||
                                (after->type == MCA_INODE_DIRECTORY && before->type == MCA_INODE_ABSENT);
    if (before->size != after->size || !is_same(comparison, path)) {
        if (mca_path_is_within(path, DEFAULTS))
            g_ptr_array_add(comparison->paths, g_strdup(path + strlen("/usr")));
        else if (!for_its_children || !leads_to_leftover(path))
            return FALSE;
    }
    return compare_children(comparison, path);
}

GPtrArray *
mca_live_image_compare(McaTree *booted, McaTree *next)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    return compare_children(&(Comparison){booted, next, paths}, "/") ? g_steal_pointer(&paths) : NULL;
}
