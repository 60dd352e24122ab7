#include "common/document/tally.h"

#include "common/error.h"
#include "common/limits.h"

static const struct {
    gsize limit;
    gsize unit;
    const char *what;
    const char *cure;
} bounds[] = {
    [MCA_TALLY_BYTES] = {MCA_MAX_MANIFEST_BYTES, MCA_MIB, "MiB", "put large files in the OS image"},
    [MCA_TALLY_DOCUMENTS] = {MCA_MAX_DOCUMENTS, 1, "documents", "remove those that are not for this host"},
    [MCA_TALLY_VALUES] = {MCA_MAX_DOCUMENT_VALUES, 1, "values", "put large sets of files in the OS image"},
    [MCA_TALLY_CONFIGS] = {MCA_MAX_MACHINE_CONFIGS, 1, "MachineConfigs", "join some of them"},
};

gboolean
mca_tally_add(McaTally *tally, McaTallyKind kind, gsize amount, GError **error)
{
    tally->used[kind] += amount;
    if (tally->used[kind] <= bounds[kind].limit)
        return TRUE;

    tally->exceeded = TRUE;
    return mca_fail(error, MCA_ERROR_INVALID_MANIFEST, "the manifests have more than %zu %s in all; %s",
                    bounds[kind].limit / bounds[kind].unit, bounds[kind].what, bounds[kind].cure);
}
