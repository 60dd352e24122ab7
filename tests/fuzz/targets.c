#include "tests/fuzz/targets.h"

GPtrArray *
mca_fuzz_list_targets(void)
{
    const McaFuzzTarget *const tables[] = {mca_fuzz_config_targets, mca_fuzz_host_targets,
                                           mca_fuzz_image_targets};
    GPtrArray *targets = g_ptr_array_new();

    for (gsize i = 0; i < G_N_ELEMENTS(tables); i++)
        for (const McaFuzzTarget *target = tables[i]; target->name != NULL; target++)
            g_ptr_array_add(targets, (gpointer)target);
    return targets;
}
