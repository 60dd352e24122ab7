#include "daemon/kube/identity.h"

#include "common/document/json.h"
#include "common/error.h"
#include "common/limits.h"
#include "common/text.h"
#include "daemon/child.h"

#include <string.h>

#define PLUGIN_TIMEOUT_S 30
#define MAX_PLUGIN_OUTPUT_BYTES MCA_MIB
/* A request that sets out with a credential should also arrive with it. */
#define EXPIRY_MARGIN_US (10 * G_TIME_SPAN_SECOND)

struct McaKubeIdentity {
    char *path;
    McaKubeIdentityFunc renewed;
    gpointer data;

    McaChild *plugin;
    McaKubeconfig *asked; /* whose plugin runs */
    McaKubeconfig *kept;  /* whose plugin last answered, with that answer */
    gint64 expires_at_us; /* on the wall clock */
    guint64 serial;
};

static GBytes *
get_pem(const json_t *answer, const char *path)
{
    const char *text = mca_json_get_string(answer, path);
    return text != NULL ? g_bytes_new(text, strlen(text)) : NULL;
}

/* Returns what is wrong with @output, quoting none of it; or NULL. */
static const char *
read_answer(GBytes *output, McaKubeconfig *config, gint64 *expires_at_us)
{
    g_autoptr(json_t) answer = mca_json_load(output, NULL);
    if (g_strcmp0(mca_json_get_string(answer, "kind"), "ExecCredential") != 0)
        return "printed no ExecCredential in JSON";
    if (g_strcmp0(mca_json_get_string(answer, "apiVersion"), config->exec->api_version) != 0)
        return "answered in another apiVersion than the kubeconfig names";

    config->token = g_strdup(mca_json_get_string(answer, "status.token"));
    config->certificate = get_pem(answer, "status.clientCertificateData");
    config->key = get_pem(answer, "status.clientKeyData");
    if (config->token != NULL && !mca_kubeconfig_is_token(config->token))
        return "gave a token that is not one word of ASCII";
    if ((config->certificate == NULL) != (config->key == NULL) ||
        (config->token == NULL && config->key == NULL))
        return "gave neither a token nor a certificate with its key";

    const char *expiry = mca_json_get_string(answer, "status.expirationTimestamp");
    g_autoptr(GDateTime) time = expiry != NULL ? g_date_time_new_from_iso8601(expiry, NULL) : NULL;
    if (expiry != NULL && time == NULL)
        return "gave an expirationTimestamp that is no RFC 3339 time";
    *expires_at_us = time != NULL ? g_date_time_to_unix(time) * G_USEC_PER_SEC : G_MAXINT64;
    return NULL;
}

static gboolean
fail(const McaKubeIdentity *identity, const McaExec *exec, const char *problem, const char *cure,
     GError **error)
{
    g_autofree char *text = g_strdup_printf("kubeconfig %s: the exec plugin %s %s; %s", identity->path,
                                            exec->argv[0], problem, cure);
    g_autofree char *printable = mca_text_abridge(text, MCA_MAX_MESSAGE_BYTES);
    return mca_fail(error, MCA_ERROR_CLUSTER_UNAVAILABLE, "%s", printable);
}

static void
on_plugin_ended(GBytes *output, const GError *cause, gpointer data)
{
    McaKubeIdentity *identity = data;
    g_autoptr(McaKubeconfig) config = g_steal_pointer(&identity->asked);
    g_autoptr(GError) error = NULL;
    const char *problem =
        cause != NULL ? cause->message : read_answer(output, config, &identity->expires_at_us);

    identity->plugin = NULL;
    if (problem != NULL) {
        fail(identity, config->exec, problem, "run it by hand to see why", &error);
    } else {
        identity->kept = g_steal_pointer(&config);
        identity->serial++;
    }
    identity->renewed(identity, identity->kept, error, identity->data);
}

/* Takes @config. */
static gboolean
run_plugin(McaKubeIdentity *identity, McaKubeconfig *config, GError **error)
{
    g_autoptr(McaKubeconfig) asked = config;
    g_autoptr(GError) cause = NULL;
    const McaExec *exec = config->exec;
    /* Nobody knows what a plugin prints as it fails, and the log must hold no secret. */
    const McaChildSpec spec = {
        .argv = (const char *const *)exec->argv,
        .environment = (const char *const *)exec->environment,
        .quiet = TRUE,
        .timeout_s = PLUGIN_TIMEOUT_S,
        .max_output_bytes = MAX_PLUGIN_OUTPUT_BYTES,
    };

    g_clear_pointer(&identity->kept, mca_kubeconfig_free);
    identity->plugin = mca_child_start(&spec, on_plugin_ended, identity, &cause);
    if (identity->plugin == NULL)
        return fail(identity, exec, cause->message,
                    exec->install_hint != NULL ? exec->install_hint : "install it, or correct `command`",
                    error);
    identity->asked = g_steal_pointer(&asked);
    return TRUE;
}

static gboolean
is_good_for(const McaKubeIdentity *identity, const McaKubeconfig *config)
{
    const McaKubeconfig *kept = identity->kept;
    if (kept == NULL || g_get_real_time() + EXPIRY_MARGIN_US >= identity->expires_at_us)
        return FALSE;

    g_autofree char *kept_server = g_uri_to_string(kept->server);
    g_autofree char *server = g_uri_to_string(config->server);
    return g_str_equal(kept_server, server) &&
           g_strv_equal((const char *const *)kept->exec->argv, (const char *const *)config->exec->argv) &&
           g_strv_equal((const char *const *)kept->exec->environment,
                        (const char *const *)config->exec->environment);
}

gboolean
mca_kube_identity_get(McaKubeIdentity *identity, McaKubeconfig **config, GError **error)
{
    g_autoptr(McaKubeconfig) loaded = mca_kubeconfig_load(identity->path, error);
    if (loaded == NULL)
        return FALSE;

    if (loaded->exec == NULL) {
        g_clear_pointer(&identity->kept, mca_kubeconfig_free);
    } else if (is_good_for(identity, loaded)) {
        const McaKubeconfig *kept = identity->kept;
        loaded->token = g_strdup(kept->token);
        loaded->certificate = kept->key != NULL ? g_bytes_ref(kept->certificate) : NULL;
        loaded->key = kept->key != NULL ? g_bytes_ref(kept->key) : NULL;
    } else {
        return identity->plugin != NULL || run_plugin(identity, g_steal_pointer(&loaded), error);
    }
    *config = g_steal_pointer(&loaded);
    return TRUE;
}

guint64
mca_kube_identity_get_serial(const McaKubeIdentity *identity)
{
    return identity->kept != NULL ? identity->serial : 0;
}

void
mca_kube_identity_reject(McaKubeIdentity *identity, guint64 serial)
{
    if (serial == identity->serial)
        g_clear_pointer(&identity->kept, mca_kubeconfig_free);
}

McaKubeIdentity *
mca_kube_identity_new(const char *kubeconfig, McaKubeIdentityFunc renewed, gpointer data)
{
    McaKubeIdentity *identity = g_new(McaKubeIdentity, 1);
    *identity = (McaKubeIdentity){g_strdup(kubeconfig), renewed, data};
    return identity;
}

void
mca_kube_identity_free(McaKubeIdentity *identity)
{
    if (identity == NULL)
        return;
    g_clear_pointer(&identity->plugin, mca_child_cancel);
    mca_kubeconfig_free(identity->asked);
    mca_kubeconfig_free(identity->kept);
    g_free(identity->path);
    g_free(identity);
}
