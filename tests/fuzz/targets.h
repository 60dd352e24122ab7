/* Every parser that we wrote, as a function of arbitrary bytes. The seeds of each are in seeds/NAME. */
#pragma once

#include <glib.h>

typedef struct {
    const char *name;
    /* Returns whether the input was accepted. Aborts where a rule that must always hold is broken. */
    gboolean (*run)(GBytes *input);
} McaFuzzTarget;

/* Each table ends with a NULL name. */
extern const McaFuzzTarget mca_fuzz_config_targets[];
extern const McaFuzzTarget mca_fuzz_host_targets[];
extern const McaFuzzTarget mca_fuzz_image_targets[];

/* All of those. */
GPtrArray *mca_fuzz_list_targets(void);
