#include "policy/plan/installed.h"

/* A hollow config has little but its kernel arguments. This spares parsing a real one twice. */
#define MAX_HOLLOW_BYTES (2 * MCA_MAX_KARGS_BYTES)

gboolean
mca_installed_has(McaTree *tree, const char *path)
{
    g_autoptr(McaInode) inode = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, NULL);
    return inode != NULL && inode->type != MCA_INODE_ABSENT;
}

McaConfig *
mca_installed_read(McaTree *tree, const char *path, McaFindings *findings)
{
    g_autoptr(McaFindings) unheard = mca_findings_new();
    g_autoptr(GError) error = NULL;
    g_autoptr(McaInode) file = mca_tree_follow(tree, path, MCA_LOOKUP_CONTENTS, &error);

    if (findings == NULL)
        findings = unheard;
    if (file == NULL)
        return mca_null(mca_findings_add_error(findings, error));

    g_autoptr(McaConfig) config =
        file->contents != NULL ? mca_config_parse(file->contents, path, findings) : NULL;
    return config != NULL && !config->faulty ? g_steal_pointer(&config) : NULL;
}

json_t *
mca_installed_read_seed(McaTree *tree, GError **error)
{
    g_autoptr(McaInode) file = mca_tree_follow(tree, MCA_SEED, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL || file->contents == NULL)
        return NULL;

    g_autoptr(json_t) seed = mca_json_load(file->contents, NULL);
    if (json_string_length(json_object_get(seed, MCA_API_GROUP "/currentConfig")) == 0 ||
        json_string_length(json_object_get(seed, MCA_API_GROUP "/desiredConfig")) == 0)
        return mca_null(mca_fail(error, MCA_ERROR_STATE_UNREADABLE,
                                 MCA_SEED " is no JSON object with currentConfig and desiredConfig"));
    return g_steal_pointer(&seed);
}

gboolean
mca_installed_is_hollow(const McaConfig *config)
{
    return config->entries->len + config->units->len + config->users->len == 0;
}

/* machine-config-daemon's first boot records the right name, and none of the files. */
static gboolean
is_first_boot_record(McaTree *tree, const McaInode *record)
{
    g_autoptr(McaConfig) recorded =
        record->size <= MAX_HOLLOW_BYTES ? mca_installed_read(tree, MCA_CURRENT_CONFIG, NULL) : NULL;
    if (recorded == NULL || !mca_installed_is_hollow(recorded))
        return FALSE;

    g_autoptr(McaConfig) installed = mca_installed_read(tree, MCA_INSTALL_COPY, NULL);
    return installed != NULL && g_str_equal(installed->name, recorded->name);
}

const char *
mca_installed_locate_current(McaTree *tree)
{
    g_autoptr(McaInode) record = mca_tree_follow(tree, MCA_CURRENT_CONFIG, MCA_LOOKUP_METADATA, NULL);
    if (record == NULL || !mca_installed_has(tree, MCA_INSTALL_COPY))
        return MCA_CURRENT_CONFIG;
    if (record->type != MCA_INODE_ABSENT)
        return is_first_boot_record(tree, record) ? MCA_INSTALL_COPY : MCA_CURRENT_CONFIG;

    /* Admins delete currentconfig. After an update by either daemon, the install copy is out of date. */
    return mca_installed_has(tree, MCA_LEDGER) || mca_installed_has(tree, MCA_STAMPS_DIR) ? MCA_CURRENT_CONFIG
                                                                                          : MCA_INSTALL_COPY;
}
