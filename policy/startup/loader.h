/* Whether a program would start in a tree: the rules of execve() and of glibc's dynamic loader. */
#pragma once

#include "common/host/tree.h"

/* Returns what would keep @program from starting on a host whose uname(2) gives @machine, as clauses for a
 * message. It names only what is certain. Where it cannot tell, it fails, and says why. */
GPtrArray *mca_loader_list_faults(McaTree *tree, const char *program, const char *machine, GError **error);
