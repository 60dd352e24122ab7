/* libFuzzer's way in. MCAGENT_FUZZ_TARGET names the target. */
#include "common/collections.h"
#include "tests/fuzz/targets.h"

int LLVMFuzzerTestOneInput(const guint8 *data, size_t size);

static const McaFuzzTarget *
find_target(const char *name)
{
    g_autoptr(GPtrArray) targets = mca_fuzz_list_targets();
    MCA_FOREACH (const McaFuzzTarget, target, targets)
        if (g_strcmp0(target->name, name) == 0)
            return target;
    g_error("MCAGENT_FUZZ_TARGET names no directory of tests/fuzz/seeds");
}

int
LLVMFuzzerTestOneInput(const guint8 *data, size_t size)
{
    g_autoptr(GBytes) input = g_bytes_new(data, size);
    find_target(g_getenv("MCAGENT_FUZZ_TARGET"))->run(input);
    return 0;
}
