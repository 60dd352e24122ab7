#include "common/host/rpm-requests.h"

#include <string.h>

McaRpmRequests *
mca_rpm_requests_new(const char *reference, const char *const *packages, const char *const *removals)
{
    McaRpmRequests *requests = g_new0(McaRpmRequests, 1);
    *requests = (McaRpmRequests){g_strdup(reference), mca_names_new(packages), mca_names_new(removals)};
    return requests;
}

McaRpmRequests *
mca_rpm_requests_from_origin(GKeyFile *origin)
{
    if (origin == NULL)
        return mca_rpm_requests_new(NULL, NULL, NULL);
    g_autofree char *reference = g_key_file_get_string(origin, "origin", "container-image-reference", NULL);
    g_auto(GStrv) packages = g_key_file_get_string_list(origin, "packages", "requested", NULL, NULL);
    g_auto(GStrv) removals = g_key_file_get_string_list(origin, "overrides", "remove", NULL, NULL);
    return mca_rpm_requests_new(reference, (const char *const *)packages, (const char *const *)removals);
}

void
mca_rpm_requests_free(McaRpmRequests *requests)
{
    g_free(requests->reference);
    g_hash_table_unref(requests->packages);
    g_hash_table_unref(requests->removals);
    g_free(requests);
}

static char *
join(GHashTable *names)
{
    g_auto(GStrv) sorted = mca_names_to_strv(names);
    return g_strjoinv(";", sorted);
}

/* rpm-ostree writes a reference back in a spelling of its own choice. */
static const char *
without_transport(const char *reference)
{
    static const char *const transports[] = {"docker://", "registry:"};
    for (gsize i = 0; reference != NULL && i < G_N_ELEMENTS(transports); i++) {
        const char *found = strstr(reference, transports[i]);
        if (found != NULL)
            return found + strlen(transports[i]);
    }
    return reference;
}

char *
mca_rpm_requests_fingerprint(const McaRpmRequests *requests)
{
    g_autofree char *packages = join(requests->packages);
    g_autofree char *removals = join(requests->removals);
    g_autofree char *text = g_strjoin("\n", packages, removals, without_transport(requests->reference), NULL);
    return g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
}
