#include "daemon/registry/oci-layout.h"

#include "common/collections.h"
#include "common/error.h"
#include "daemon/host/disk.h"

#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECE_BYTES (128 * MCA_KIB)
#define COPY_CURE "copy the image there with `skopeo copy docker://IMAGE oci:DIRECTORY:TAG`"

typedef struct {
    McaImageSource source;
    McaTree *tree;    /* the host's, or the machine's */
    McaDisk *machine; /* that this runs on */
    int blob_fd;      /* or -1 */
    char piece[PIECE_BYTES];
} Layout;

/* A file that the config itself brings is on no disk yet. */
static int
open_in_tree(const Layout *layout, const char *path, GError **error)
{
    int fd = mca_tree_open_fd(layout->tree, path);
    if (fd >= 0)
        return fd;

    g_autoptr(McaInode) whole = mca_tree_lookup(layout->tree, path, MCA_LOOKUP_CONTENTS, error);
    if (whole == NULL)
        return -1;
    g_auto(McaFd) copy = memfd_create("blob", MFD_CLOEXEC);
    if (copy >= 0 && (whole->contents == NULL || mca_fd_write_all(copy, whole->contents)) &&
        lseek(copy, 0, SEEK_SET) == 0)
        return mca_fd_steal(&copy);
    mca_fail_errno(error, "reading %s", path);
    return -1;
}

/* Whose symlinks lead there does not matter: what is read must match a digest, or is the admin's own index.
 */
static int
open_file(const Layout *layout, const char *name, GError **error)
{
    g_autofree char *given = g_build_filename(layout->source.ref->path, name, NULL);
    g_autofree char *path = mca_tree_resolve(layout->tree, given, MCA_RESOLVE_TRUSTING, error);
    g_autoptr(McaInode) file =
        path != NULL ? mca_tree_lookup(layout->tree, path, MCA_LOOKUP_METADATA, error) : NULL;
    if (file == NULL)
        return -1;
    if (file->type == MCA_INODE_FILE)
        return open_in_tree(layout, path, error);

    mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "there is no file %s; " COPY_CURE, given);
    return -1;
}

static GBytes *
read_document(const Layout *layout, const char *name, GError **error)
{
    g_auto(McaFd) fd = open_file(layout, name, error);
    GBytes *bytes = fd >= 0 ? mca_fd_read_all(fd, MCA_MAX_IMAGE_DOCUMENT_BYTES) : NULL;
    if (fd >= 0 && bytes == NULL)
        mca_fail_errno(error, "reading %s/%s", layout->source.ref->path, name);
    return bytes;
}

static char *
name_blob(const char *digest)
{
    return g_strdelimit(g_strconcat("blobs/", digest, NULL), ":", '/');
}

static char *
look_up(const Layout *layout, const char *tag, gboolean *absent, GError **error)
{
    g_autoptr(GBytes) index = read_document(layout, "index.json", error);
    g_autoptr(McaOciBlob) entry = NULL;
    g_autofree char *offered = NULL;
    if (index == NULL || !mca_oci_layout_find(index, tag, &entry, &offered, error))
        return NULL;
    if (entry != NULL)
        return g_strdup(entry->digest);

    if (absent != NULL)
        *absent = TRUE;
    return mca_null(mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED,
                             "that names no single image in %s, which has: %s; name one by its tag or digest",
                             layout->source.ref->path, offered));
}

static GBytes *
layout_get_manifest(McaImageSource *source, const char *tag, char **digest, gboolean *absent, GError **error)
{
    const Layout *layout = (Layout *)source;
    if (*digest == NULL && (*digest = look_up(layout, tag, absent, error)) == NULL)
        return NULL;
    g_autofree char *name = name_blob(*digest);
    return read_document(layout, name, error);
}

static gboolean
layout_open_blob(McaImageSource *source, const McaOciBlob *blob, GError **error)
{
    Layout *layout = (Layout *)source;
    g_autofree char *name = name_blob(blob->digest);
    layout->blob_fd = open_file(layout, name, error);
    return layout->blob_fd >= 0;
}

static gssize
layout_read_blob(McaImageSource *source, const void **data, GError **error)
{
    Layout *layout = (Layout *)source;
    gssize size = TEMP_FAILURE_RETRY(read(layout->blob_fd, layout->piece, sizeof layout->piece));
    if (size < 0)
        mca_fail(error, MCA_ERROR_IMAGE_PULL_FAILED, "reading from %s: %s; check that medium",
                 source->ref->path, g_strerror(errno));
    *data = layout->piece;
    return size;
}

static void
layout_close_blob(McaImageSource *source)
{
    mca_fd_close(mca_fd_steal(&((Layout *)source)->blob_fd));
}

static void
layout_free(McaImageSource *source)
{
    mca_image_ref_free(source->ref);
    mca_disk_free(((Layout *)source)->machine);
    g_free(source);
}

/* Returns whether there is anything at @path, and sets *@resolved in either case if it can. */
static gboolean
find_directory(McaTree *tree, const char *path, char **resolved)
{
    *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_TRUSTING, NULL);
    g_autoptr(McaInode) inode =
        *resolved != NULL ? mca_tree_lookup(tree, *resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
    return inode != NULL && inode->type != MCA_INODE_ABSENT;
}

McaImageSource *
mca_oci_layout_open(const McaImageRef *ref, McaTree *host, GError **error)
{
    static const McaImageSourceClass class = {layout_get_manifest, layout_open_blob, layout_read_blob,
                                              layout_close_blob, layout_free};
    McaDisk *machine = mca_disk_open("/", NULL, error);
    if (machine == NULL)
        return NULL;

    g_autofree char *inside = NULL;
    g_autofree char *outside = NULL;
    gboolean is_outside =
        !find_directory(host, ref->path, &inside) && find_directory(&machine->tree, ref->path, &outside);
    const char *resolved = is_outside ? outside : inside;

    Layout *layout = g_new0(Layout, 1);
    layout->source = (McaImageSource){&class, mca_image_ref_copy(ref)};
    layout->tree = is_outside ? &machine->tree : host;
    layout->machine = machine;
    layout->blob_fd = -1;
    if (resolved != NULL)
        mca_string_set(&layout->source.ref->path, resolved);
    return &layout->source;
}
