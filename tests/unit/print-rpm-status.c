/* Prints what the agent reads in a saved `rpm-ostree status --json`. */
#include "common/collections.h"
#include "common/document/json.h"
#include "common/host/rpm-status.h"

#include <stdio.h>

static json_t *
list(GHashTable *names)
{
    g_auto(GStrv) sorted = mca_names_to_strv(names);
    return mca_json_from_strv((const char *const *)sorted);
}

int
main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GMappedFile) file = g_mapped_file_new(argv[1], FALSE, &error);
    g_assert_no_error(error);
    g_autoptr(GBytes) bytes = g_mapped_file_get_bytes(file);
    g_autoptr(McaRpmStatus) status = mca_rpm_status_parse(bytes, &error);
    g_assert_no_error(error);

    json_t *deployments = json_array();
    MCA_FOREACH (const McaRpmDeployment, each, status->deployments)
        json_array_append_new(deployments,
                              json_pack("[s?s?oo]", each->requests->reference, each->manifest_digest,
                                        list(each->requests->packages), list(each->requests->removals)));
    g_autoptr(json_t) read = json_pack("{s:s?,s:o}", "driver", status->driver, "deployments", deployments);
    return json_dumpf(read, stdout, 0) == 0 ? 0 : 1;
}
