#include "daemon/source/first-boot.h"

#include "policy/plan/installed.h"

/* Without the install copy, as from an old config server, there is only the OS to see to. A host that has got
 * the whole config since must not lose it, though. */
static McaConfig *
read_whole_config(McaTree *tree, const char *path, McaFindings *findings)
{
    g_autoptr(McaConfig) given = mca_installed_read(tree, path, findings);
    const char *copy = mca_installed_has(tree, MCA_INSTALL_COPY) ? MCA_INSTALL_COPY : MCA_CURRENT_CONFIG;
    if (given == NULL || !mca_installed_is_hollow(given) || !mca_installed_has(tree, copy))
        return g_steal_pointer(&given);

    g_autoptr(McaConfig) whole = mca_installed_read(tree, copy, findings);
    if (whole != NULL && !g_str_equal(whole->name, given->name))
        return mca_null(
            mca_findings_refuse(findings, MCA_ERROR_SOURCE_CONFLICT,
                                "%s names %s, but the host was installed from %s; install it again", path,
                                given->name, whole->name));
    return g_steal_pointer(&whole);
}

McaRequest *
mca_first_boot_read(McaTree *tree, const char *path)
{
    McaRequest *request = mca_request_new();
    McaConfig *config = read_whole_config(tree, path, request->findings);
    if (config == NULL && mca_findings_ok(request->findings))
        mca_findings_refuse(request->findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "%s or " MCA_INSTALL_COPY " is no file; install the host again", path);

    /* Only the seed tells that osImageURL is a layered image, which has its extensions built in. */
    g_autoptr(json_t) seed = mca_installed_read_seed(tree, NULL);
    const char *image = json_string_value(json_object_get(seed, MCA_API_GROUP "/desiredImage"));
    gboolean layered = config != NULL && image != NULL && g_strcmp0(image, config->os->image) == 0;

    mca_request_take_config(request, config, layered ? image : NULL);
    return request;
}
