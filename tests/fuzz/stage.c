#include "tests/fuzz/stage.h"

#include "common/host/overlay.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>

#define OPEN_DIRECTORIES 16

void
mca_fuzz_put(McaTree *tree, const char *path, GBytes *contents)
{
    g_autoptr(McaInode) directory = mca_inode_new(MCA_INODE_DIRECTORY, 0755, 0, 0);
    g_autoptr(McaInode) file = mca_inode_new_file(contents, 0755, 0, 0);

    for (const char *slash = path; (slash = strchr(slash + 1, '/')) != NULL;) {
        g_autofree char *parent = g_strndup(path, slash - path);
        mca_overlay_set(tree, parent, directory);
    }
    file->size = g_bytes_get_size(contents);
    mca_overlay_set(tree, path, file);
}

void
mca_fuzz_put_text(McaTree *tree, const char *path, const char *text)
{
    g_autoptr(GBytes) contents = g_bytes_new(text, strlen(text));
    mca_fuzz_put(tree, path, contents);
}

McaTree *
mca_fuzz_tree_new(const char *path, GBytes *contents)
{
    McaTree *tree = mca_overlay_new(NULL);
    mca_fuzz_put(tree, path, contents);
    return tree;
}

McaFuzzDirectory *
mca_fuzz_directory_new(const char *path, GBytes *contents)
{
    char *directory = g_dir_make_tmp("mcagent-fuzz-XXXXXX", NULL);
    g_assert_nonnull(directory);

    g_autofree char *file = g_build_filename(directory, path, NULL);
    g_autofree char *parent = g_path_get_dirname(file);
    gsize size;
    const char *data = g_bytes_get_data(contents, &size);
    g_assert_no_errno(g_mkdir_with_parents(parent, 0755));
    g_assert_true(g_file_set_contents_full(file, size > 0 ? data : "", (gssize)size, G_FILE_SET_CONTENTS_NONE,
                                           0600, NULL));
    return directory;
}

static int
remove_entry(const char *path, const struct stat *info, int type, struct FTW *position)
{
    (void)remove(path);
    return 0;
}

void
mca_fuzz_directory_free(McaFuzzDirectory *directory)
{
    (void)nftw(directory, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    g_free(directory);
}
