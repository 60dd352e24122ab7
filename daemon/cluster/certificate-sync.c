#include "daemon/cluster/certificate-sync.h"

#include "common/collections.h"
#include "common/text.h"
#include "daemon/child.h"
#include "daemon/host/certificates.h"
#include "daemon/kube/mirror.h"
#include "daemon/kube/retry.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define NAME "machine-config-controller"
#define ROTATE_ANNOTATION "machineconfiguration.openshift.io/service-ca-rotate"
#define SERVER_CA_PATH "/api/v1/namespaces/openshift-machine-config-operator/configmaps/kubeconfig-data"
#define BUNDLE_KEY "ca-bundle.crt"
#define PROBLEM_WORDS ": the cluster's certificates: " /* between the code and the message */
#define WRITER_TIMEOUT_S 900 /* longer than systemd is given for the kubelet's restart */
#define MAX_WRITER_OUTPUT_BYTES (16 * MCA_KIB)

typedef struct {
    char *version;
    char *rotate;
    json_t *order;
} Wanted;

struct McaCertificateSync {
    McaApi *api;
    McaReporter *reporter;
    char *root;
    McaMirror *mirror;
    McaRetry retry;

    /* One attempt: the request for the server's CAs, and then the writer. */
    Wanted *trying;
    McaApiRequest *request;
    GError *request_error;
    gboolean request_refused;
    McaChild *writer;
    gboolean due;   /* another has to follow */
    char *written;  /* the hash of the order that the files are known to meet, or NULL */
    char *underway; /* that of the writer's order, or NULL if the files may have changed beneath it */
};

static void
wanted_free(gpointer data)
{
    Wanted *wanted = data;
    g_free(wanted->version);
    g_free(wanted->rotate);
    json_decref(wanted->order);
    g_free(wanted);
}

static gpointer
reduce(json_t *object, gpointer data)
{
    static const char *const fields[] = {"kubeAPIServerServingCAData", "cloudProviderCAData",
                                         "internalRegistryPullSecret", "imageRegistryBundleData",
                                         "imageRegistryBundleUserData"};
    const json_t *rotate = json_object_get(mca_json_get(object, "metadata.annotations"), ROTATE_ANNOTATION);
    Wanted *wanted = g_new(Wanted, 1);

    *wanted = (Wanted){g_strdup(mca_json_get_string(object, "metadata.resourceVersion")),
                       g_strdup(json_string_value(rotate)), json_object()};
    for (gsize i = 0; i < G_N_ELEMENTS(fields); i++)
        json_object_set(wanted->order, fields[i], mca_json_get(mca_json_get(object, "spec"), fields[i]));
    return wanted;
}

/* @error is NULL on success. One that is not @ours says nothing about this node. */
static void
end_attempt(McaCertificateSync *sync, const GError *error, gboolean ours)
{
    if (error == NULL) {
        mca_retry_succeeded(&sync->retry);
        mca_reporter_set_certificates(sync->reporter, sync->trying->version, sync->trying->rotate, NULL);
    } else {
        g_autofree char *problem = g_strconcat(mca_error_name(error), PROBLEM_WORDS, error->message, NULL);
        mca_retry_failed(&sync->retry, error);
        if (ours)
            mca_reporter_set_certificates(sync->reporter, NULL, NULL, problem);
    }
    g_clear_pointer(&sync->trying, wanted_free);
    g_clear_error(&sync->request_error);
    if (sync->due)
        mca_retry_now(&sync->retry);
}

static void
on_written(GBytes *output, const GError *cause, gpointer data)
{
    McaCertificateSync *sync = data;
    g_autoptr(json_t) problem = mca_json_load(output, NULL);
    const char *code = mca_json_get_string(problem, "code");
    const char *message = mca_json_get_string(problem, "message");
    g_autoptr(GError) error = NULL;

    sync->writer = NULL;
    if (cause == NULL) {
        mca_string_set(&sync->written, sync->underway);
        end_attempt(sync, sync->request_error, sync->request_refused);
    } else if (code != NULL && message != NULL) {
        mca_fail(&error, mca_error_from_name(code), "%s", message);
        end_attempt(sync, error, error->code != MCA_ERROR_OTHER_DAEMON);
    } else {
        mca_fail(&error, MCA_ERROR_HOST, "the writer %s", cause->message);
        end_attempt(sync, error, sync->retry.failures > 0);
    }
}

/* The order goes through memory, since it holds a secret and arguments are public. */
static void
start_writer(McaCertificateSync *sync)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) order = mca_json_dump(sync->trying->order, JSON_COMPACT);
    g_autofree char *hash = g_compute_checksum_for_bytes(G_CHECKSUM_SHA256, order);
    if (g_strcmp0(hash, sync->written) == 0) {
        end_attempt(sync, sync->request_error, sync->request_refused);
        return;
    }

    const char *const argv[] = {"/proc/self/exe", "--step=certificates", sync->root != NULL ? "--root" : NULL,
                                sync->root, NULL};
    const McaChildSpec spec = {argv, .input = order, .timeout_s = WRITER_TIMEOUT_S,
                               .max_output_bytes = MAX_WRITER_OUTPUT_BYTES};
    g_clear_pointer(&sync->written, g_free);
    mca_string_set(&sync->underway, hash);
    sync->writer = mca_child_start(&spec, on_written, sync, &error);
    if (sync->writer == NULL) {
        mca_prefix_error(&error, "the writer");
        end_attempt(sync, error, TRUE);
    }
}

/* The operator writes binaryData; kubectl puts text in data. */
static json_t *
read_bundle(const json_t *map)
{
    const char *encoded = json_string_value(json_object_get(mca_json_get(map, "binaryData"), BUNDLE_KEY));
    const char *text = json_string_value(json_object_get(mca_json_get(map, "data"), BUNDLE_KEY));
    if (encoded == NULL)
        return json_string(text != NULL ? text : "");

    gsize size;
    g_autofree guchar *bytes = g_base64_decode(encoded, &size);
    g_autofree char *decoded = g_utf8_make_valid((const char *)bytes, (gssize)size);
    return json_string(decoded);
}

/* The other files do not wait for this one. */
static void
on_server_ca(const McaResponse *response, gpointer data)
{
    McaCertificateSync *sync = data;
    json_t *order = sync->trying->order;
    gboolean rotates = g_strcmp0(sync->trying->rotate, "true") == 0;

    sync->request = NULL;
    sync->request_refused = response->status == MCA_HTTP_FORBIDDEN || response->status == MCA_HTTP_NOT_FOUND;
    mca_retry_hold_off(&sync->retry, response->retry_after_s);
    json_object_set_new(order, MCA_ORDER_ROTATE, json_boolean(rotates));
    if (response->error == NULL)
        json_object_set_new(order, MCA_ORDER_SERVER_CA, read_bundle(response->object));
    else if (rotates || !sync->request_refused)
        sync->request_error = g_error_copy(response->error);
    start_writer(sync);
}

static void
attempt(gpointer data)
{
    McaCertificateSync *sync = data;
    const Wanted *wanted = mca_mirror_get(sync->mirror, NAME);

    if (!mca_mirror_is_synced(sync->mirror))
        return;
    sync->due = FALSE;
    if (wanted == NULL) {
        mca_retry_clear(&sync->retry);
        mca_reporter_set_certificates(sync->reporter, NULL, NULL, NULL);
        return;
    }

    sync->trying = g_new(Wanted, 1);
    *sync->trying = (Wanted){g_strdup(wanted->version), g_strdup(wanted->rotate), json_copy(wanted->order)};
    sync->request = mca_api_get(sync->api, SERVER_CA_PATH, on_server_ca, sync);
}

static void
on_changed(gpointer data)
{
    McaCertificateSync *sync = data;

    sync->due = TRUE;
    if (sync->trying == NULL)
        mca_retry_now(&sync->retry);
}

void
mca_certificate_sync_check(McaCertificateSync *sync)
{
    if (sync == NULL)
        return;
    g_clear_pointer(&sync->written, g_free);
    g_clear_pointer(&sync->underway, g_free);
    if (mca_mirror_is_absent(sync->mirror))
        mca_mirror_wake(sync->mirror);
    on_changed(sync);
}

McaCertificateSync *
mca_certificate_sync_new(McaApi *api, McaReporter *reporter, const char *root)
{
    McaCertificateSync *sync = g_new(McaCertificateSync, 1);
    const McaMirrorSpec spec = {
        .what = "the ControllerConfig",
        .path = "/apis/machineconfiguration.openshift.io/v1/controllerconfigs",
        .name = NAME,
        .optional = TRUE,
        .reduce = reduce,
        .free_item = wanted_free,
        .changed = on_changed,
        .data = sync,
    };

    *sync = (McaCertificateSync){api, reporter, g_strdup(root), mca_mirror_new(api, &spec),
                                 .retry = {"syncing the certificates", attempt, sync}};
    /* A restart cures nothing, and the first pass may end before the first attempt. */
    mca_reporter_resume_side_problem(reporter, PROBLEM_WORDS);
    return sync;
}

void
mca_certificate_sync_free(McaCertificateSync *sync)
{
    if (sync == NULL)
        return;
    g_clear_pointer(&sync->writer, mca_child_cancel);
    g_clear_pointer(&sync->request, mca_api_request_cancel);
    g_clear_pointer(&sync->trying, wanted_free);
    g_clear_error(&sync->request_error);
    mca_retry_clear(&sync->retry);
    mca_mirror_free(sync->mirror);
    g_free(sync->written);
    g_free(sync->underway);
    g_free(sync->root);
    g_free(sync);
}

int
mca_certificate_sync_main(McaHost *host)
{
    /* Or ps would call this process "exe". */
    (void)prctl(PR_SET_NAME, "mcagent");

    g_autoptr(GBytes) input = mca_fd_read_all(STDIN_FILENO, MCA_MAX_MANIFEST_BYTES);
    g_autoptr(json_t) order = input != NULL ? mca_json_load(input, NULL) : NULL;
    if (!json_is_object(order)) {
        g_warning("the writer of certificates has no order; only the service starts it");
        return EXIT_FAILURE;
    }

    g_autoptr(McaFindings) findings = mca_findings_new();
    mca_certificates_write(host, order, findings);
    if (mca_findings_ok(findings))
        return EXIT_SUCCESS;

    const GError *first = findings->problems->pdata[0];
    g_autoptr(json_t) problem =
        json_pack("{s:s, s:s}", "code", mca_error_name(first), "message", first->message);
    (void)json_dumpf(problem, stdout, JSON_COMPACT);
    return EXIT_FAILURE;
}
