#include "common/image/attachments.h"

#include "common/collections.h"
#include "common/document/document.h"
#include "common/error.h"

#define FAULT MCA_ERROR_IMAGE_NOT_TRUSTED

static gboolean
check_mapping(const json_t *value, const char *what, GError **error)
{
    if (value == NULL || json_is_null(value) || json_is_object(value))
        return TRUE;
    return mca_fail(error, FAULT, "%.300s is %s; make it a mapping", what,
                    mca_json_describe_type(json_typeof(value)));
}

/* @settings maps each scope that has the setting to its value, with "" for default-docker. */
static gboolean
add_scope(json_t *settings, const char *scope, const json_t *section, GError **error)
{
    const char *what = scope[0] != '\0' ? scope : "default-docker";
    json_t *value = mca_json_get(section, MCA_ATTACHMENTS_SETTING);
    if (value == NULL)
        return check_mapping(section, what, error);
    if (!json_is_boolean(value))
        return mca_fail(error, FAULT, "%.300s: " MCA_ATTACHMENTS_SETTING " is %s; write true or false", what,
                        mca_json_describe_type(json_typeof(value)));

    g_autofree char *normal = mca_image_scope_normalise(scope);
    const json_t *earlier = json_object_get(settings, normal);
    if (earlier != NULL && !json_equal(earlier, value))
        return mca_fail(error, FAULT,
                        "%.300s: " MCA_ATTACHMENTS_SETTING " contradicts an earlier file; remove one of them",
                        what);
    json_object_set(settings, normal, value);
    return TRUE;
}

static gboolean
add_document(json_t *settings, const json_t *root, GError **error)
{
    json_t *scopes = mca_json_get(root, "docker");
    if (!check_mapping(root, "the document", error) || !check_mapping(scopes, "docker", error))
        return FALSE;

    const char *scope;
    json_t *section;
    json_object_foreach (scopes, scope, section)
        if (!add_scope(settings, scope, section, error))
            return FALSE;
    return add_scope(settings, "", mca_json_get(root, "default-docker"), error);
}

static gboolean
add_file(json_t *settings, McaTree *host, const char *path, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(host, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL || file->contents == NULL)
        return file != NULL;

    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) documents = mca_document_parse(file->contents, path, NULL, &cause);
    if (documents == NULL)
        return mca_fail(error, FAULT, "%s", cause->message);
    return add_document(settings, json_array_get(documents, 0), error) || mca_prefix_error(error, "%s", path);
}

static json_t *
read_settings(McaTree *host, GError **error)
{
    g_autoptr(GPtrArray) names = mca_tree_list_following(host, MCA_ATTACHMENTS_DIRECTORY, error);
    if (names == NULL)
        return NULL;

    g_autoptr(json_t) settings = json_object();
    MCA_FOREACH (const char, name, names) {
        g_autofree char *path = g_build_filename(MCA_ATTACHMENTS_DIRECTORY, name, NULL);
        if (g_str_has_suffix(name, ".yaml") && !add_file(settings, host, path, error))
            return NULL;
    }
    return g_steal_pointer(&settings);
}

gboolean
mca_attachments_check_enabled(McaTree *host, const McaImageRef *ref, GError **error)
{
    g_autoptr(json_t) settings = read_settings(host, error);
    if (settings == NULL)
        return FALSE;

    g_autoptr(GPtrArray) scopes = mca_image_ref_list_scopes(ref);
    const json_t *value = NULL;
    for (guint i = 0; value == NULL && i < scopes->len; i++)
        value = json_object_get(settings, scopes->pdata[i]);
    if (json_is_true(value))
        return TRUE;

    g_autofree char *repository = mca_image_ref_get_repository(ref);
    return mca_fail(error, FAULT,
                    "they are not looked for in %s; put `docker: {\"%s\": {" MCA_ATTACHMENTS_SETTING
                    ": true}}` in " MCA_ATTACHMENTS_DIRECTORY "/NAME.yaml",
                    repository, repository);
}
