/* What a host holds: its databases and settings, and the agent's own records. */
#include "common/document/document.h"
#include "common/document/toml.h"
#include "common/host/accounts.h"
#include "common/host/ca-bundle.h"
#include "common/host/os-release.h"
#include "common/host/rpm-status.h"
#include "common/paths.h"
#include "common/text.h"
#include "common/update/ledger.h"
#include "daemon/cluster/node-json.h"
#include "daemon/engine/state.h"
#include "daemon/host/journal.h"
#include "daemon/host/state-dir.h"
#include "daemon/kube/kubeconfig.h"
#include "daemon/settings.h"
#include "policy/rpm/release.h"
#include "policy/rpm/table.h"
#include "tests/fuzz/stage.h"
#include "tests/fuzz/targets.h"

static gboolean
run_toml(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) root = mca_toml_parse(text, &error);
    g_assert_true((root == NULL) == (error != NULL));
    return root != NULL;
}

static gboolean
run_accounts(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_auto(GStrv) names = mca_accounts_list(text);
    for (GStrv name = names; *name != NULL; name++)
        g_free(mca_accounts_get(text, *name, MCA_PASSWD_HOME));

    g_autofree char *changed = mca_accounts_set_hash(text, "core", "$6$new");
    g_autofree char *hash = mca_accounts_get(changed, "core", MCA_SHADOW_HASH);
    g_assert_cmpstr(hash, ==, "$6$new");
    g_free(mca_accounts_set_hash(text, "core", NULL));
    return names[0] != NULL;
}

static gboolean
run_os_release(GBytes *input)
{
    g_autofree char *text = mca_text_from_bytes(input);
    g_autoptr(GHashTable) fields = mca_os_release_parse(text);
    g_free(mca_rpm_release_of_os(fields));
    g_free(mca_rpm_release_of_stream(text));
    g_free(mca_rpm_release_of_package(text));
    return g_hash_table_size(fields) > 0;
}

static gboolean
run_ledger(GBytes *input)
{
    g_autoptr(McaLedger) ledger = mca_ledger_parse(input, NULL);
    if (ledger == NULL)
        return FALSE;

    g_autoptr(GBytes) stored = mca_ledger_serialize(ledger);
    g_autoptr(McaLedger) again = mca_ledger_parse(stored, NULL);
    g_assert_nonnull(again);
    return TRUE;
}

static gboolean
run_state(GBytes *input)
{
    g_autoptr(McaState) state = mca_state_parse(input, NULL);
    if (state == NULL)
        return FALSE;

    g_autoptr(GBytes) stored = mca_state_serialize(state);
    g_autoptr(McaState) again = mca_state_parse(stored, NULL);
    g_assert_nonnull(again);
    g_free(mca_state_get_reason(state));
    return TRUE;
}

static gboolean
run_journal(GBytes *input)
{
    g_autoptr(McaFuzzDirectory) root = mca_fuzz_directory_new(MCA_STATE_DIR "/" MCA_FILE_JOURNAL, input);
    g_autoptr(McaDisk) disk = mca_disk_open(root, NULL, NULL);
    return mca_journal_undo(disk, MCA_UNDO_ALL, NULL);
}

static gboolean
run_settings(GBytes *input)
{
    g_autoptr(McaTree) host = mca_fuzz_tree_new(MCA_SETTINGS_DIR "/mcagent.conf", input);
    g_autoptr(McaFindings) findings = mca_findings_new();
    mca_settings_free(mca_settings_load(host, findings));
    return mca_findings_ok(findings);
}

/* A kubeconfig names files to read, and those of this machine are none of a fuzzer's business. */
static gboolean
may_name_outside_file(GBytes *input)
{
    g_autoptr(json_t) documents = mca_document_parse(input, "input", NULL, NULL);
    g_autoptr(GBytes) dumped = documents != NULL ? mca_json_dump(documents, JSON_COMPACT) : NULL;
    g_autofree char *text = mca_text_from_bytes(dumped);
    return strstr(text, "\"/") != NULL || strstr(text, "..") != NULL;
}

static gboolean
run_kubeconfig(GBytes *input)
{
    if (may_name_outside_file(input))
        return FALSE;

    g_autoptr(McaFuzzDirectory) directory = mca_fuzz_directory_new("kubeconfig", input);
    g_autofree char *path = g_build_filename(directory, "kubeconfig", NULL);
    g_autoptr(McaKubeconfig) config = mca_kubeconfig_load(path, NULL);
    return config != NULL;
}

static gboolean
run_ca_bundle(GBytes *input)
{
    if (!mca_ca_bundle_check(input, NULL))
        return FALSE;

    g_autoptr(json_t) kubeconfig = json_pack("{s:[{s:{}}]}", "clusters", "cluster");
    g_autoptr(GBytes) written = mca_ca_bundle_put_in_kubeconfig(input, kubeconfig);
    g_autoptr(json_t) documents = mca_document_parse(written, "written", NULL, NULL);
    g_autoptr(GBytes) trusted = mca_ca_bundle_get_from_kubeconfig(json_array_get(documents, 0));

    /* Or the kubelet would be restarted at each sync. */
    g_assert_true(documents == NULL || mca_ca_bundle_has_all(trusted, input));
    return TRUE;
}

static gboolean
run_node(GBytes *input)
{
    g_autoptr(json_t) object = mca_json_load(input, NULL);
    g_autoptr(McaNode) node = object != NULL ? mca_node_from_json(object, NULL) : NULL;
    return node != NULL;
}

static gboolean
run_rpm_status(GBytes *input)
{
    g_autoptr(McaRpmStatus) status = mca_rpm_status_parse(input, NULL);
    return status != NULL;
}

static gboolean
run_rpm_table(GBytes *input)
{
    g_autoptr(McaTree) host = mca_fuzz_tree_new(MCA_RPM_TABLE_PATH, input);
    g_autoptr(McaRpmTable) table = mca_rpm_table_load(host, "el9", NULL);
    return table != NULL;
}

const McaFuzzTarget mca_fuzz_host_targets[] = {
    {"accounts", run_accounts},
    {"ca-bundle", run_ca_bundle},
    {"journal", run_journal},
    {"kubeconfig", run_kubeconfig},
    {"ledger", run_ledger},
    {"node", run_node},
    {"os-release", run_os_release},
    {"rpm-status", run_rpm_status},
    {"rpm-table", run_rpm_table},
    {"settings", run_settings},
    {"state", run_state},
    {"toml", run_toml},
    {NULL},
};
