#include "daemon/kube/connection.h"

#include "common/error.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define HTTPS_PORT 443
#define CONNECT_TIMEOUT_S 10L
#define KEEPALIVE_IDLE_S 30L
#define KEEPALIVE_INTERVAL_S 5L
#define MAX_PEM_FILES 3

struct McaConnection {
    char *server;
    struct curl_slist *route;
    int pem_fds[MAX_PEM_FILES];
    guint pem_count;
};

/* The libcurl of Enterprise Linux 9 takes a CA only as a file. This one is on no disk, since keys use it too.
 */
static gboolean
set_pem(McaConnection *connection, CURL *easy, CURLoption option, GBytes *pem, GError **error)
{
    if (pem == NULL)
        return TRUE;

    int fd = memfd_create("pem", MFD_CLOEXEC);
    if (fd < 0)
        return mca_fail_errno(error, "making room for a certificate");
    connection->pem_fds[connection->pem_count++] = fd;

    gsize size;
    const void *data = g_bytes_get_data(pem, &size);
    if (write(fd, data, size) != (gssize)size)
        return mca_fail_errno(error, "storing a certificate");

    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    curl_easy_setopt(easy, option, path);
    return TRUE;
}

static gboolean
set_credentials(McaConnection *connection, CURL *easy, const McaKubeconfig *config, GError **error)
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
    return set_pem(connection, easy, CURLOPT_CAINFO, config->authority, error) &&
           set_pem(connection, easy, CURLOPT_SSLCERT, config->certificate, error) &&
           set_pem(connection, easy, CURLOPT_SSLKEY, config->key, error);
}

static void
set_address(McaConnection *connection, CURL *easy, const McaKubeconfig *config, const char *path)
{
    const char *host = g_uri_get_host(config->server);
    int port = g_uri_get_port(config->server) > 0 ? g_uri_get_port(config->server) : HTTPS_PORT;
    connection->server = g_uri_join(G_URI_FLAGS_NONE, "https", NULL, host, port, "", NULL, NULL);

    /* libcurl checks the certificate against the URL, so that gets the name, and the route the address. */
    if (config->tls_server_name != NULL) {
        g_autofree char *route = g_strconcat("::", connection->server + strlen("https://"), NULL);
        connection->route = curl_slist_append(NULL, route);
        curl_easy_setopt(easy, CURLOPT_CONNECT_TO, connection->route);
        host = config->tls_server_name;
    }

    g_autofree char *origin = g_uri_join(G_URI_FLAGS_NONE, "https", NULL, host, port, "", NULL, NULL);
    g_autofree char *url = g_build_path("/", origin, g_uri_get_path(config->server), path, NULL);
    curl_easy_setopt(easy, CURLOPT_URL, url);
    curl_easy_setopt(easy, CURLOPT_PATH_AS_IS, 1L);
    curl_easy_setopt(easy, CURLOPT_PROXY, config->proxy);
}

static void
set_transport(CURL *easy)
{
    /* Requests are rare. With a connection each, none inherits a dead one, or an old identity. */
    curl_easy_setopt(easy, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(easy, CURLOPT_FORBID_REUSE, 1L);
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

McaConnection *
mca_connection_new(CURL *easy, const McaKubeconfig *config, const char *path, GError **error)
{
    g_autoptr(McaConnection) connection = g_new0(McaConnection, 1);

    set_address(connection, easy, config, path);
    set_transport(easy);
    return set_credentials(connection, easy, config, error) ? g_steal_pointer(&connection) : NULL;
}

void
mca_connection_free(McaConnection *connection)
{
    if (connection == NULL)
        return;
    for (guint i = 0; i < connection->pem_count; i++)
        close(connection->pem_fds[i]);
    curl_slist_free_all(connection->route);
    g_free(connection->server);
    g_free(connection);
}

const char *
mca_connection_get_server(const McaConnection *connection)
{
    return connection->server;
}
