/* Where systemd looks for units. */
#pragma once

#include "common/host/tree.h"

/* In order of precedence, and without the directories that do not outlast a boot. Ends with NULL. */
extern const char *const mca_unit_directories[];

/* The path of the file that defines the unit @name, or its template, in @tree. NULL if there is none, or it
 * is masked. */
char *mca_unit_find(McaTree *tree, const char *name);
