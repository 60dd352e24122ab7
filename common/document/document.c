#include "common/document/document.h"

#include "common/document/json-reader.h"
#include "common/document/yaml-reader.h"
#include "common/error.h"
#include "common/text.h"

static json_t *
parse_text(GBytes *text, const char *file, McaPlaces *places, McaTally *tally, GError **error)
{
    if (g_bytes_get_size(text) == 0)
        return json_array();
    if (!mca_json_is_likely(text))
        return mca_yaml_read(text, file, places, tally, error);

    g_autoptr(GError) cause = NULL;
    McaTally before = *tally;
    json_t *documents = mca_json_read(text, file, places, tally, &cause);

    /* libyaml refuses some valid JSON (surrogate pairs), and JSON objects joined by "---" are YAML. */
    if (documents == NULL && !tally->exceeded) {
        documents = mca_yaml_read(text, file, places, &before, NULL);
        if (documents != NULL || before.used[MCA_TALLY_VALUES] > tally->used[MCA_TALLY_VALUES])
            *tally = before;
    }
    if (documents == NULL)
        g_propagate_error(error, g_steal_pointer(&cause));
    return documents;
}

json_t *
mca_document_parse(GBytes *bytes, const char *file, McaPlaces *places, GError **error)
{
    McaTally *tally = places != NULL ? mca_places_get_tally(places) : &(McaTally){0};
    if (tally->exceeded)
        return json_array();
    if (!mca_tally_add(tally, MCA_TALLY_BYTES, g_bytes_get_size(bytes), error))
        return mca_null(mca_prefix_error(error, "%s:1", file));

    g_autoptr(GBytes) text = mca_text_normalize(bytes, error);
    if (text == NULL) {
        g_prefix_error(error, "%s:", file);
        return NULL;
    }
    return parse_text(text, file, places, tally, error);
}
