#include "daemon/source/stream-offer.h"

#include "common/collections.h"
#include "common/host/overlay.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/pull.h"
#include "daemon/os/rpm-ostree/offer.h"
#include "policy/os/extension-trees.h"

#include <string.h>
#include <sys/utsname.h>

#define KERNEL_TREE "kernel-"

static gboolean
list_trees(McaStreamOffer *offer, McaTree *image, GError **error)
{
    g_autoptr(GStrvBuilder) extensions = g_strv_builder_new();
    g_autoptr(GStrvBuilder) kernels = g_strv_builder_new();
    g_autoptr(GPtrArray) names = mca_tree_list(image, MCA_EXTENSIONS_DIRECTORY, error);
    if (names == NULL)
        return FALSE;

    g_strv_builder_add(kernels, MCA_KERNEL_DEFAULT);
    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(MCA_EXTENSIONS_DIRECTORY, name, "usr", NULL);
        g_autoptr(McaInode) usr = mca_tree_lookup(image, path, MCA_LOOKUP_METADATA, error);
        if (usr == NULL)
            return FALSE;
        if (usr->type != MCA_INODE_DIRECTORY)
            continue;

        if (g_str_equal(name, KERNEL_TREE MCA_KERNEL_REALTIME) ||
            g_str_equal(name, KERNEL_TREE MCA_KERNEL_64K_PAGES))
            g_strv_builder_add(kernels, name + strlen(KERNEL_TREE));
        else
            g_strv_builder_add(extensions, name);
    }
    offer->extensions = g_strv_builder_end(extensions);
    offer->kernels = g_strv_builder_end(kernels);
    return TRUE;
}

static McaTree *
open_image(const char *reference, McaTree *host, const char *machine, GError **error)
{
    if (reference == NULL)
        return mca_overlay_new(NULL);

    g_autoptr(McaStore) store = mca_store_new_temporary(NULL, error);
    const McaPuller puller = {.store = store, .host = host, .machine = machine};
    g_autoptr(McaImage) image = store != NULL ? mca_pull(&puller, reference, NULL, error) : NULL;
    return image != NULL ? mca_commit_tree_new(store, image->root) : NULL;
}

McaStreamOffer *
mca_stream_offer_read(const char *stream, const char *image, McaTree *host, GError **error)
{
    struct utsname system;
    (void)uname(&system);
    g_autoptr(McaTree) tree = open_image(image, host, system.machine, error);
    if (tree == NULL)
        return NULL;

    g_autoptr(McaStreamOffer) offer = g_new0(McaStreamOffer, 1);
    gboolean listed = mca_repodata_exists(tree)
                          ? mca_rpm_offer_list(tree, host, stream, system.machine, &offer->extensions,
                                               &offer->kernels, error)
                          : list_trees(offer, tree, error);
    return listed ? g_steal_pointer(&offer) : NULL;
}

void
mca_stream_offer_free(McaStreamOffer *offer)
{
    g_strfreev(offer->extensions);
    g_strfreev(offer->kernels);
    g_free(offer);
}
