#include "policy/render/images/supplied.h"

#include "common/text.h"

#include <string.h>

gboolean
mca_supplied_is_in(const McaEntry *entry, const char *directory, const char *suffix)
{
    return (entry->contents != NULL || entry->target != NULL) && g_str_has_prefix(entry->path, directory) &&
           strchr(entry->path + strlen(directory), '/') == NULL && g_str_has_suffix(entry->path, suffix);
}

gboolean
mca_supplied_refuse(const McaEntry *entry, const GError *error, McaFindings *findings)
{
    return mca_findings_refuse(findings, MCA_ERROR_INVALID_CONFIG,
                               "%s: image policies and mirrors cannot build on it: %s", entry->where,
                               error->message);
}

char *
mca_supplied_read(const McaEntry *entry, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    char *text = NULL;

    if (g_bytes_get_size(entry->contents) > MCA_MAX_IMAGE_SETTINGS_BYTES)
        mca_fail(&error, MCA_ERROR_INVALID_CONFIG, "it has more than %zu MiB; shorten it",
                 MCA_MAX_IMAGE_SETTINGS_BYTES / MCA_MIB);
    else if ((text = mca_text_decode(entry->contents, &error)) == NULL)
        g_prefix_error(&error, "line ");
    return text != NULL ? text : mca_null(mca_supplied_refuse(entry, error, findings));
}
