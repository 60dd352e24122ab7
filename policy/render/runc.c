#include "policy/render/runc.h"

#include "common/collections.h"
#include "common/document/toml.h"
#include "common/text.h"
#include "policy/render/runtime.h"

static gboolean
lacks_runc(const char *stream)
{
    return g_strcmp0(stream, "rhel-10") == 0 || g_strcmp0(stream, "centos-10") == 0;
}

/* The drop-in that has the last word, if that is runc. Those that cannot be read go to @faults. */
static const McaEntry *
find_runc(const McaConfig *config, McaFindings *faults)
{
    const McaEntry *found = NULL;

    MCA_FOREACH (const McaEntry, entry, config->entries) {
        if (entry->contents == NULL || !g_str_has_prefix(entry->path, MCA_CRIO_DROPIN_DIR))
            continue;

        g_autoptr(GError) error = NULL;
        g_autofree char *text = mca_text_from_bytes(entry->contents);
        g_autoptr(json_t) settings = mca_toml_parse(text, &error);
        const char *name = mca_json_get_string(settings, "crio.runtime.default_runtime");
        if (settings == NULL)
            mca_findings_refuse(faults, MCA_ERROR_INVALID_CONFIG,
                                "%s: it is not TOML, so the default runtime is not known: %s", entry->where,
                                error->message);
        else if (name != NULL)
            found = g_str_equal(name, "runc") ? entry : NULL;
    }
    return found;
}

/* Where there are no streams, an image that cannot be read holds up nothing but its own pull. */
static char *
ask_for_stream(const McaConfig *config, const McaOsChoice *choice, const McaInspector *inspector,
               McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) class = inspector->classify(inspector->data, config->os->image, &error);

    if (class == NULL && choice->stream != NULL)
        mca_findings_refuse(findings, mca_error_from_name(mca_error_name(error)),
                            "%s: it is not known whether the image has runc: %s", config->image_where,
                            error->message);
    else if (class == NULL)
        mca_findings_warn(findings, "%s: it is not known whether the image has runc: %s", config->image_where,
                          error->message);
    return g_strdup(mca_json_get_string(class, "stream"));
}

void
mca_runc_check(const McaConfig *config, const McaCatalog *catalog, const McaOsChoice *choice,
               const McaInspector *inspector, McaFindings *findings)
{
    g_autoptr(McaFindings) faults = mca_findings_new();
    const McaEntry *runc = find_runc(config, faults);
    g_autofree char *stream =
        g_strdup(choice->pinned_by == NULL ? choice->stream
                                           : mca_catalog_name_image(catalog, config->os->image, NULL));

    if (stream == NULL && choice->pinned_by != NULL && runc != NULL && inspector != NULL)
        stream = ask_for_stream(config, choice, inspector, findings);
    if (!lacks_runc(stream))
        return;

    mca_findings_add_all(findings, faults);
    if (runc != NULL)
        mca_findings_refuse(
            findings, MCA_ERROR_INVALID_CONFIG,
            "%s: the default runtime is runc, which stream %s lacks; choose crun, or another stream",
            runc->where, stream);
}
