/* Reads a MachineConfigNode, and prints the patch of its status, if any, for COUNT pinned sets that failed at
 * GENERATION and as many storage differences. All texts are too long, and not UTF-8. */
#include "daemon/cluster/config-node-json.h"

#include <stdlib.h>

int
main(int argc, char **argv)
{
    g_autoptr(json_t) object = argc == 3 ? json_loadf(stdin, 0, NULL) : NULL;
    if (object == NULL)
        return EXIT_FAILURE;

    gint64 generation = g_ascii_strtoll(argv[2], NULL, 10);
    g_autofree char *text = g_strnfill(40000, '\xff');
    g_autoptr(GPtrArray) sets = mca_pinned_set_statuses_new();
    g_autoptr(GPtrArray) differences = mca_storage_differences_new();
    mca_storage_differences_add(differences, "spec.not-a-path", text);
    for (int i = 0; i < g_ascii_strtoll(argv[1], NULL, 10); i++) {
        g_autofree char *name = g_strdup_printf("set-%d", i);
        g_autofree char *path = g_strdup_printf("spec.config.storage.disks[%d]", i);
        mca_pinned_set_statuses_add(
            sets, &(McaPinnedSetStatus){name, generation, generation - 1, generation, text});
        mca_storage_differences_add(differences, path, text);
    }

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    const McaStanding standing = {.findings = findings, .changes = none, .actions = none};
    g_autoptr(json_t) patch = mca_config_node_to_status_patch(
        &(McaConfigNodeReport){&standing, .pinned_sets = sets, .storage_differences = differences}, object,
        "2020-01-01T00:00:00Z");
    return patch == NULL || json_dumpf(patch, stdout, 0) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
