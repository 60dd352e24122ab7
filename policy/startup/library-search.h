/* Where glibc's dynamic loader looks for a library that no file's own search path holds. */
#pragma once

#include "common/host/tree.h"

/* The directories of ld.so.cache, the loader's own, and those of ld.so.conf, which a boot may add to the
 * cache. That errs on the side of too many. */
GPtrArray *mca_library_search_get_directories(McaTree *tree, GError **error);
