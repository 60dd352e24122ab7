#include "daemon/source/stream-offer.h"

#include "common/collections.h"
#include "daemon/os/commit-tree.h"
#include "daemon/os/pull.h"
#include "policy/extension-trees.h"

#include <string.h>
#include <sys/utsname.h>

#define KERNEL_TREE "kernel-"

static gboolean
add_trees(McaStreamOffer *offer, McaTree *image, GError **error)
{
    g_autoptr(GPtrArray) names = mca_tree_list(image, MCA_EXTENSIONS_DIRECTORY, error);
    if (names == NULL)
        return FALSE;

    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(MCA_EXTENSIONS_DIRECTORY, name, "usr", NULL);
        g_autoptr(McaInode) usr = mca_tree_lookup(image, path, MCA_LOOKUP_METADATA, error);
        if (usr == NULL)
            return FALSE;
        if (usr->type != MCA_INODE_DIRECTORY)
            continue;

        if (g_str_equal(name, KERNEL_TREE MCA_KERNEL_REALTIME) ||
            g_str_equal(name, KERNEL_TREE MCA_KERNEL_64K_PAGES))
            g_ptr_array_add(offer->kernels, g_strdup(name + strlen(KERNEL_TREE)));
        else
            g_ptr_array_add(offer->extensions, g_strdup(name));
    }
    return TRUE;
}

static gboolean
add_image(McaStreamOffer *offer, const char *reference, McaTree *host, GError **error)
{
    struct utsname system;
    g_autoptr(McaStore) store = mca_store_new_temporary(NULL, error);
    if (store == NULL)
        return FALSE;

    (void)uname(&system);
    g_autoptr(McaImage) image = mca_pull(
        &(McaPuller){.store = store, .host = host, .machine = system.machine}, reference, NULL, error);
    if (image == NULL)
        return FALSE;

    g_autoptr(McaTree) tree = mca_commit_tree_new(store, image->root);
    return add_trees(offer, tree, error);
}

McaStreamOffer *
mca_stream_offer_read(const char *image, McaTree *host, GError **error)
{
    g_autoptr(McaStreamOffer) offer = g_new(McaStreamOffer, 1);

    *offer = (McaStreamOffer){g_ptr_array_new_with_free_func(g_free), g_ptr_array_new_with_free_func(g_free)};
    g_ptr_array_add(offer->kernels, g_strdup(MCA_KERNEL_DEFAULT));
    if (image != NULL && !add_image(offer, image, host, error))
        return NULL;
    mca_strings_sort(offer->extensions);
    mca_strings_sort(offer->kernels);
    return g_steal_pointer(&offer);
}

void
mca_stream_offer_free(McaStreamOffer *offer)
{
    g_ptr_array_unref(offer->extensions);
    g_ptr_array_unref(offer->kernels);
    g_free(offer);
}
