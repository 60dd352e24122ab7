/* The containers' settings that a pool's own MachineConfigs bring. */
#pragma once

#include "common/config/machine-config.h"

/* Whether @entry is a file with contents or a link, directly in @directory (with its final slash), that ends
 * in @suffix. */
gboolean mca_supplied_is_in(const McaEntry *entry, const char *directory, const char *suffix);

/* The contents of the file @entry. NULL, with a refusal, if they are no text or too large to build on. */
char *mca_supplied_read(const McaEntry *entry, McaFindings *findings);

/* Refuses @entry for @error, which reading it gave. Returns FALSE. */
gboolean mca_supplied_refuse(const McaEntry *entry, const GError *error, McaFindings *findings);
