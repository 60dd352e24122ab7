#include "daemon/host/certificates.h"

#include "common/collections.h"
#include "common/digest.h"
#include "common/document/document.h"
#include "common/host/ca-bundle.h"
#include "common/text.h"
#include "daemon/host/locate.h"
#include "daemon/host/other-daemon.h"
#include "daemon/host/state-dir.h"
#include "daemon/host/systemd.h"
#include "daemon/host/transaction.h"
#include "daemon/kube/api.h"
#include "daemon/kube/kubeconfig.h"
#include "policy/node/certificates.h"

#define BOOTSTRAP_KUBECONFIG "/etc/kubernetes/kubeconfig"
/* Holds the new CAs from before the first kubeconfig is written until the kubelet runs with them. */
#define ROTATION_FILE "rotation.crt"
/* The hash of the CAs that were last seen or rotated to; empty while a rotation is owed. */
#define SEEN_FILE "server-ca"
#define MAX_TRANSACTIONS 3 /* the record, the files, the record */

static GBytes *
decode(const json_t *object, const char *field)
{
    const char *text = mca_json_get_string(object, field);
    gsize size;
    guchar *data = g_base64_decode(text != NULL ? text : "", &size);
    return g_bytes_new_take(data, size);
}

static void
add_registries(GHashTable *registries, const json_t *list)
{
    size_t i;
    json_t *entry;

    json_array_foreach (list, i, entry) {
        const char *name = mca_json_get_string(entry, "file");
        g_hash_table_insert(registries, g_strdup(name != NULL ? name : ""), decode(entry, "data"));
    }
}

static gboolean
write_files(McaHost *host, const json_t *order, McaFindings *findings, GError **error)
{
    g_autoptr(GBytes) kubelet_ca = decode(order, "kubeAPIServerServingCAData");
    g_autoptr(GBytes) cloud_ca = decode(order, "cloudProviderCAData");
    g_autoptr(GBytes) pull_secret = decode(order, "internalRegistryPullSecret");
    g_autoptr(GHashTable) registries =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_bytes_unref);
    const McaCertificates wanted = {kubelet_ca, cloud_ca, pull_secret, registries};
    const McaFacts facts = mca_host_get_facts(host, host->disk, NULL);

    add_registries(registries, mca_json_get(order, "imageRegistryBundleData"));
    add_registries(registries, mca_json_get(order, "imageRegistryBundleUserData"));
    for (guint i = 0; i < MAX_TRANSACTIONS; i++) {
        g_autoptr(McaSteps) steps = mca_certificates_plan(&wanted, &facts, findings);
        if (steps->paths->len == 0)
            break;
        if (!mca_transaction_run(host->disk, steps, error))
            return FALSE;
        MCA_FOREACH (const McaStep, step, steps->paths)
            if (step->after->type != MCA_INODE_DIRECTORY && !mca_path_is_within(step->path, MCA_RECORDS_DIR))
                g_message("%s %s, as the ControllerConfig asks",
                          step->after->type == MCA_INODE_ABSENT ? "removed" : "wrote", step->path);
    }
    return TRUE;
}

/* Any status will do, since the handshake comes first. */
static gboolean
is_server_verified(McaHost *host, const char *path, GBytes *bundle)
{
    g_autofree char *kubeconfig = mca_host_locate(host, path, NULL);
    g_autoptr(McaApi) api = kubeconfig != NULL ? mca_api_new(kubeconfig, NULL) : NULL;
    long status = 0;
    if (api == NULL)
        return FALSE;

    mca_api_set_authority(api, bundle);
    json_decref(mca_api_send_and_wait(api, &(McaApiCall){.path = "/version"}, &status, NULL));
    return status != 0;
}

/* A node that no longer trusts its server could not even fetch a corrected bundle. */
static GBytes *
keep_what_is_needed(McaHost *host, const char *path, GBytes *bundle, GBytes *old)
{
    if (mca_ca_bundle_has_all(bundle, old) || is_server_verified(host, path, bundle))
        return g_bytes_ref(bundle);

    g_warning("%s keeps its old CAs too, since its server could not be verified with the new ones alone; "
              "check ca-bundle.crt of ConfigMap kubeconfig-data",
              path);
    g_autofree char *new_text = mca_text_from_bytes(bundle);
    g_autofree char *old_text = mca_text_from_bytes(old);
    char *both = g_strconcat(new_text, "\n", old_text, NULL);
    return g_bytes_new_take(both, strlen(both));
}

static gboolean
plan_kubeconfig(McaHost *host, const char *spelling, GBytes *bundle, McaSteps *steps, GError **error)
{
    McaTree *tree = &host->disk->tree;
    g_autofree char *path = mca_tree_resolve(tree, spelling, MCA_RESOLVE_ALL, error);
    g_autoptr(McaInode) found = path != NULL ? mca_tree_lookup(tree, path, MCA_LOOKUP_CONTENTS, error) : NULL;
    if (found == NULL || found->type != MCA_INODE_FILE)
        return found != NULL;

    g_autoptr(json_t) documents = mca_document_parse(found->contents, path, NULL, error);
    json_t *kubeconfig = json_array_get(documents, 0);
    g_autoptr(GBytes) old = mca_ca_bundle_get_from_kubeconfig(kubeconfig);
    if (old == NULL || mca_ca_bundle_has_all(old, bundle))
        return documents != NULL;

    g_autoptr(GBytes) trusted = keep_what_is_needed(host, spelling, bundle, old);
    g_autoptr(GBytes) rewritten = mca_ca_bundle_put_in_kubeconfig(trusted, kubeconfig);
    g_autoptr(McaInode) file = mca_inode_new_file(rewritten, found->mode, found->uid, found->gid);
    mca_steps_add_path(steps, path, found, file);
    return TRUE;
}

/* One job, and no stop followed by a start, so that systemd finishes it even if we are killed. */
static gboolean
restart_kubelet(const McaHost *host, GError **error)
{
    g_autoptr(GPtrArray) actions = mca_actions_new();

    mca_actions_add(actions, MCA_ACTION_RESTART, "kubelet.service", "the API server's new CA");
    return host->root != NULL || mca_systemd_run_actions(actions, error);
}

static gboolean
rotate(McaHost *host, const char *given, GError **error)
{
    McaDisk *disk = host->disk;
    g_autoptr(GBytes) unfinished = NULL;
    if (!mca_state_dir_read(disk, ROTATION_FILE, &unfinished, error))
        return FALSE;
    if (given == NULL && unfinished == NULL)
        return TRUE;

    g_autoptr(GBytes) bundle = given != NULL ? g_bytes_new(given, strlen(given)) : g_bytes_ref(unfinished);
    if (!mca_ca_bundle_check(bundle, error))
        return mca_prefix_error(error, "the kubeconfigs keep their CA until this is corrected: %s",
                                given != NULL ? "ConfigMap kubeconfig-data: ca-bundle.crt"
                                              : MCA_STATE_DIR "/" ROTATION_FILE);

    g_autoptr(McaSteps) steps = mca_steps_new();
    if (!plan_kubeconfig(host, BOOTSTRAP_KUBECONFIG, bundle, steps, error))
        return FALSE;
    guint others = steps->paths->len;
    if (!plan_kubeconfig(host, MCA_KUBELET_KUBECONFIG, bundle, steps, error))
        return FALSE;
    if (steps->paths->len == 0 && unfinished == NULL)
        return TRUE;

    gboolean restart = unfinished != NULL || steps->paths->len > others;
    if ((restart && !mca_state_dir_write(disk, ROTATION_FILE, bundle, 0644, error)) ||
        !mca_transaction_run(disk, steps, error) || (restart && !restart_kubelet(host, error)))
        return FALSE;
    g_message("the kubelet's kubeconfigs have the API server's new CA");
    return mca_state_dir_remove(disk, ROTATION_FILE, error);
}

/* The operator asks only until its next sync, which a node may miss. So CAs that have changed since they were
 * last seen count as asked for. The first that are seen do not, or a takeover could restart the kubelet. */
static gboolean
follow_server_ca(McaHost *host, const json_t *order, GError **error)
{
    const char *given = json_string_value(json_object_get(order, MCA_ORDER_SERVER_CA));
    gboolean asked = json_is_true(json_object_get(order, MCA_ORDER_ROTATE));
    g_autoptr(GBytes) bundle = given != NULL ? g_bytes_new_static(given, strlen(given)) : NULL;

    if (asked && !mca_state_dir_write_note(host->disk, SEEN_FILE, "", error))
        return FALSE;
    if (bundle == NULL || (!asked && !mca_ca_bundle_check(bundle, NULL)))
        return rotate(host, NULL, error);

    g_autofree char *seen = mca_state_dir_read_note(host->disk, SEEN_FILE);
    g_autofree char *hash = mca_digest_bytes("sha256", bundle);
    gboolean is_new = g_strcmp0(seen, hash) != 0;
    return rotate(host, is_new && seen != NULL ? given : NULL, error) &&
           (!is_new || mca_state_dir_write_note(host->disk, SEEN_FILE, hash, error));
}

void
mca_certificates_write(McaHost *host, const json_t *order, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GError) rotation_error = NULL;

    if (!mca_other_daemon_check(host->disk, &error)) {
        mca_findings_add_error(findings, error);
        return;
    }
    if (!write_files(host, order, findings, &error))
        mca_findings_add_error(findings, error);
    if (!follow_server_ca(host, order, &rotation_error))
        mca_findings_add_error(findings, rotation_error);
}
