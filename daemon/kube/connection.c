#include "daemon/kube/connection.h"

#include "common/error.h"
#include "common/text.h"
#include "daemon/host/fd.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HTTPS_PORT 443
#define CONNECT_TIMEOUT_S 10L
#define KEEPALIVE_IDLE_S 30L
#define KEEPALIVE_INTERVAL_S 5L
/* Earlier ones have other HTTP/2 code, on which sharing was never tried. */
#define FIRST_SHARING_LIBCURL CURL_VERSION_BITS(7, 88, 0)

typedef struct {
    GBytes *pem; /* or NULL */
    int fd;
} PemFile;

struct McaConnection {
    char *server;
    struct curl_slist *route;
    PemFile authority;
    PemFile certificate;
    PemFile key;
};

/* The libcurl of Enterprise Linux 9 takes a CA only as a file. This one is on no disk, since keys use it too.
 */
static gboolean
open_pem(PemFile *file, GBytes *pem, GError **error)
{
    if (pem == NULL)
        return TRUE;

    file->fd = memfd_create("pem", MFD_CLOEXEC);
    if (file->fd < 0)
        return mca_fail_errno(error, "making room for a certificate");
    file->pem = g_bytes_ref(pem);
    return mca_fd_write_all(file->fd, pem) || mca_fail_errno(error, "storing a certificate");
}

static void
close_pem(PemFile *file)
{
    if (file->pem != NULL)
        close(file->fd);
    g_bytes_unref(file->pem);
}

static gboolean
holds(const PemFile *file, GBytes *pem)
{
    return file->pem == NULL || pem == NULL ? file->pem == pem : g_bytes_equal(file->pem, pem);
}

static void
set_pem(CURL *easy, CURLoption option, const PemFile *file)
{
    if (file->pem == NULL)
        return;
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", file->fd);
    curl_easy_setopt(easy, option, path);
}

static void
set_credentials(const McaConnection *connection, CURL *easy, const McaKubeconfig *config)
{
    if (config->token != NULL) {
        curl_easy_setopt(easy, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(easy, CURLOPT_XOAUTH2_BEARER, config->token);
    }
    if (config->insecure) {
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYPEER, 0L);
        curl_easy_setopt(easy, CURLOPT_SSL_VERIFYHOST, 0L);
    }
    if (config->authority != NULL)
        curl_easy_setopt(easy, CURLOPT_CAPATH, NULL);
    /* Or else OpenSSL would ask on the terminal for the password of an encrypted key. */
    curl_easy_setopt(easy, CURLOPT_KEYPASSWD, "");

    /* libcurl's caches go by file name, and would outlast a rotation. */
    curl_easy_setopt(easy, CURLOPT_SSL_SESSIONID_CACHE, 0L);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    curl_easy_setopt(easy, CURLOPT_CA_CACHE_TIMEOUT, 0L);
#endif
    set_pem(easy, CURLOPT_CAINFO, &connection->authority);
    set_pem(easy, CURLOPT_SSLCERT, &connection->certificate);
    set_pem(easy, CURLOPT_SSLKEY, &connection->key);
}

static char *
make_origin(const McaKubeconfig *config, const char *host)
{
    int port = g_uri_get_port(config->server) > 0 ? g_uri_get_port(config->server) : HTTPS_PORT;
    return g_uri_join(G_URI_FLAGS_NONE, "https", NULL, host, port, "", NULL, NULL);
}

static void
set_address(const McaConnection *connection, CURL *easy, const McaKubeconfig *config, const char *path)
{
    const char *host = g_uri_get_host(config->server);

    /* libcurl checks the certificate against the URL, so that gets the name, and the route the address. */
    if (config->tls_server_name != NULL) {
        curl_easy_setopt(easy, CURLOPT_CONNECT_TO, connection->route);
        host = config->tls_server_name;
    }

    g_autofree char *origin = make_origin(config, host);
    g_autofree char *url = g_build_path("/", origin, g_uri_get_path(config->server), path, NULL);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, config->proxy);
}

static void
set_transport(CURL *easy, McaSocketUse use)
{
    gboolean shared = use == MCA_SOCKET_SHARED;

    /* A socket closes with its last transfer, or soon after, so that none inherits one that has died while
     * idle. */
    if (use == MCA_SOCKET_KEPT) {
        curl_easy_setopt(easy, CURLOPT_MAXAGE_CONN, (long)MCA_SOCKET_KEPT_S);
    } else {
        curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
        curl_easy_setopt(easy, shared ? CURLOPT_PIPEWAIT : CURLOPT_FRESH_CONNECT, 1L);
    }
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION,
                     (long)(shared ? CURL_HTTP_VERSION_2TLS : CURL_HTTP_VERSION_1_1));
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);

    /* The kernel finds out that a silent peer is gone, without waking us. */
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPIDLE, KEEPALIVE_IDLE_S);
    curl_easy_setopt(easy, CURLOPT_TCP_KEEPINTVL, KEEPALIVE_INTERVAL_S);
#if CURL_AT_LEAST_VERSION(7, 87, 0)
    /* Otherwise giving up on a name look-up waits for the thread that makes it. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
#endif
}

static gboolean
may_use_proxy(const McaKubeconfig *config)
{
    static const char *const variables[] = {"https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"};

    for (gsize i = 0; i < G_N_ELEMENTS(variables); i++)
        if (!mca_text_is_empty(g_getenv(variables[i])))
            return TRUE;
    return config->proxy != NULL;
}

/* Only by the names of its files does libcurl tell one McaConnection's socket from another's. Through a
 * proxy, sharing was never tried. */
static gboolean
can_share(const McaConnection *connection, const McaKubeconfig *config)
{
    return (connection->authority.pem != NULL || connection->key.pem != NULL) && !may_use_proxy(config) &&
           curl_version_info(CURLVERSION_NOW)->version_num >= FIRST_SHARING_LIBCURL;
}

void
mca_connection_apply(const McaConnection *connection, CURL *easy, const McaKubeconfig *config,
                     const char *path, McaSocketUse use)
{
    set_address(connection, easy, config, path);
    set_transport(easy, use == MCA_SOCKET_SHARED && !can_share(connection, config) ? MCA_SOCKET_OWN : use);
    set_credentials(connection, easy, config);
}

McaConnection *
mca_connection_new(const McaKubeconfig *config, GError **error)
{
    g_autoptr(McaConnection) connection = g_rc_box_new0(McaConnection);
    connection->server = make_origin(config, g_uri_get_host(config->server));

    g_autofree char *route = g_strconcat("::", connection->server + strlen("https://"), NULL);
    connection->route = curl_slist_append(NULL, route);
    if (!open_pem(&connection->authority, config->authority, error) ||
        !open_pem(&connection->certificate, config->certificate, error) ||
        !open_pem(&connection->key, config->key, error))
        return NULL;
    return g_steal_pointer(&connection);
}

gboolean
mca_connection_suits(const McaConnection *connection, const McaKubeconfig *config)
{
    g_autofree char *server = make_origin(config, g_uri_get_host(config->server));
    return g_str_equal(server, connection->server) && holds(&connection->authority, config->authority) &&
           holds(&connection->certificate, config->certificate) && holds(&connection->key, config->key);
}

McaConnection *
mca_connection_ref(McaConnection *connection)
{
    return g_rc_box_acquire(connection);
}

static void
clear(gpointer data)
{
    McaConnection *connection = data;
    close_pem(&connection->authority);
    close_pem(&connection->certificate);
    close_pem(&connection->key);
    curl_slist_free_all(connection->route);
    g_free(connection->server);
}

void
mca_connection_unref(McaConnection *connection)
{
    g_rc_box_release_full(connection, clear);
}

const char *
mca_connection_get_server(const McaConnection *connection)
{
    return connection->server;
}
