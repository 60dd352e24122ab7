/* Places to put an input, for the parsers that read from a tree or a disk. */
#pragma once

#include "common/host/tree.h"

/* Sets the file at @path in @tree, an overlay, with its parents. */
void mca_fuzz_put(McaTree *tree, const char *path, GBytes *contents);
void mca_fuzz_put_text(McaTree *tree, const char *path, const char *text);

/* A tree in memory with that one file. */
McaTree *mca_fuzz_tree_new(const char *path, GBytes *contents);

/* The path of a private directory with that one file. Freeing it removes all that is there. */
typedef char McaFuzzDirectory;
McaFuzzDirectory *mca_fuzz_directory_new(const char *path, GBytes *contents);
void mca_fuzz_directory_free(McaFuzzDirectory *directory);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaFuzzDirectory, mca_fuzz_directory_free)
