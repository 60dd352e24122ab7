#include "daemon/metrics/listener.h"

#include "common/error.h"

#include <string.h>

#define MAX_HEAD_BYTES 16384 /* a proxy may pass on a large token */
#define CLIENT_TIMEOUT_S 10
#define ACCEPT_REST_S 1

struct McaListener {
    GSocket *socket;
    guint source; /* waits for a connection, or rests */
    GQueue clients;
    McaPageFunc page;
    gpointer data;
};

typedef struct {
    McaListener *listener;
    GSocket *socket;
    guint source;
    guint deadline;
    GString *buffer; /* the request so far, and then what is left of the answer */
} Client;

GSocketAddress *
mca_listener_parse_address(const char *text, GError **error)
{
    const char *colon = strrchr(text, ':');
    g_autofree char *host = colon != NULL ? g_strndup(text, colon - text) : NULL;
    g_autoptr(GInetAddress) address = NULL;
    guint64 port = 0;

    if (host == NULL || !g_ascii_string_to_unsigned(colon + 1, 10, 1, G_MAXUINT16, &port, NULL))
        address = NULL;
    else if (host[0] == '\0')
        address = g_inet_address_new_any(G_SOCKET_FAMILY_IPV4);
    else if (g_str_equal(host, "localhost"))
        address = g_inet_address_new_loopback(G_SOCKET_FAMILY_IPV4);
    else if (host[0] == '[' && strchr(host, ']') == host + strlen(host) - 1)
        address = g_inet_address_new_from_string(g_strdelimit(host, "]", '\0') + 1);
    else if (strchr(host, ':') == NULL)
        address = g_inet_address_new_from_string(host);

    if (address == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_INVALID_SETTINGS,
                                 "\"%s\" is not an IP address with a port; write one like 127.0.0.1:8797 or "
                                 "[::1]:8797, or auto, or off",
                                 text));
    return g_inet_socket_address_new(address, port);
}

static guint
watch_socket(GSocket *socket, GIOCondition condition, GSocketSourceFunc func, gpointer data)
{
    g_autoptr(GSource) source = g_socket_create_source(socket, condition, NULL);
    g_source_set_callback(source, G_SOURCE_FUNC(func), data, NULL);
    return g_source_attach(source, NULL);
}

static gboolean
drop_client(gpointer data)
{
    Client *client = data;

    g_queue_remove(&client->listener->clients, client);
    g_source_remove(client->source);
    g_source_remove(client->deadline);
    g_socket_close(client->socket, NULL);
    g_object_unref(client->socket);
    g_string_free(client->buffer, TRUE);
    g_free(client);
    return G_SOURCE_REMOVE;
}

static gboolean
would_block(const GError *error)
{
    return g_error_matches(error, G_IO_ERROR, G_IO_ERROR_WOULD_BLOCK);
}

static gboolean
on_writable(GSocket *socket, GIOCondition condition, gpointer data)
{
    Client *client = data;
    g_autoptr(GError) error = NULL;
    gssize sent = g_socket_send(socket, client->buffer->str, client->buffer->len, NULL, &error);

    if (sent > 0)
        g_string_erase(client->buffer, 0, sent);
    return would_block(error) || (sent > 0 && client->buffer->len > 0) ? G_SOURCE_CONTINUE
                                                                       : drop_client(client);
}

/* Replaces the request in @buffer with its answer. */
static void
answer(const McaListener *listener, GString *buffer)
{
    gboolean head_only = g_str_has_prefix(buffer->str, "HEAD ");
    const char *status = "200 OK";
    g_autofree char *page = NULL;

    if (!head_only && !g_str_has_prefix(buffer->str, "GET "))
        status = "405 Method Not Allowed";
    else if (!g_str_has_prefix(strchr(buffer->str, ' '), " /metrics ") &&
             !g_str_has_prefix(strchr(buffer->str, ' '), " /metrics?"))
        status = "404 Not Found";
    else
        page = listener->page(listener->data);

    const char *body = page != NULL ? page : "There is only GET /metrics.\n";
    g_string_printf(buffer,
                    "HTTP/1.1 %s\r\nAllow: GET, HEAD\r\nConnection: close\r\nContent-Length: %zu\r\n"
                    "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n\r\n%s",
                    status, strlen(body), head_only ? "" : body);
}

static gboolean
on_readable(GSocket *socket, GIOCondition condition, gpointer data)
{
    Client *client = data;
    g_autoptr(GError) error = NULL;
    char chunk[4096];
    gssize size = g_socket_receive(socket, chunk, sizeof chunk, NULL, &error);

    if (would_block(error))
        return G_SOURCE_CONTINUE;
    if (size <= 0 || client->buffer->len + size > MAX_HEAD_BYTES)
        return drop_client(client);

    g_string_append_len(client->buffer, chunk, size);
    if (strstr(client->buffer->str, "\r\n\r\n") == NULL && strstr(client->buffer->str, "\n\n") == NULL)
        return G_SOURCE_CONTINUE;
    answer(client->listener, client->buffer);
    client->source = watch_socket(socket, G_IO_OUT, on_writable, client);
    return G_SOURCE_REMOVE;
}

static gboolean start_accepting(gpointer data);

static gboolean
on_connection(GSocket *socket, GIOCondition condition, gpointer data)
{
    McaListener *listener = data;
    g_autoptr(GError) error = NULL;
    GSocket *accepted = g_socket_accept(socket, NULL, &error);

    if (would_block(error))
        return G_SOURCE_CONTINUE;
    /* With no descriptor to spare, the connection stays pending, and the loop would spin. */
    if (accepted == NULL) {
        listener->source = g_timeout_add_seconds(ACCEPT_REST_S, start_accepting, listener);
        return G_SOURCE_REMOVE;
    }

    /* The oldest goes, so that clients who say nothing cannot keep a scraper out. */
    if (listener->clients.length == MCA_MAX_METRICS_CLIENTS)
        drop_client(g_queue_peek_head(&listener->clients));

    Client *client = g_new(Client, 1);
    g_socket_set_blocking(accepted, FALSE);
    *client = (Client){listener, accepted, watch_socket(accepted, G_IO_IN, on_readable, client),
                       g_timeout_add_seconds(CLIENT_TIMEOUT_S, drop_client, client), g_string_new(NULL)};
    g_queue_push_tail(&listener->clients, client);
    return G_SOURCE_CONTINUE;
}

static gboolean
start_accepting(gpointer data)
{
    McaListener *listener = data;
    listener->source = watch_socket(listener->socket, G_IO_IN, on_connection, listener);
    return G_SOURCE_REMOVE;
}

McaListener *
mca_listener_new(const char *address, McaPageFunc page, gpointer data, GError **error)
{
    g_autoptr(GSocketAddress) parsed = mca_listener_parse_address(address, error);
    if (parsed == NULL)
        return NULL;
    g_autoptr(GSocket) socket =
        g_socket_new(g_socket_address_get_family(parsed), G_SOCKET_TYPE_STREAM, G_SOCKET_PROTOCOL_TCP, error);
    if (socket == NULL || !g_socket_bind(socket, parsed, TRUE, error) || !g_socket_listen(socket, error))
        return NULL;

    McaListener *listener = g_new(McaListener, 1);
    g_socket_set_blocking(socket, FALSE);
    *listener = (McaListener){.socket = g_steal_pointer(&socket), .page = page, .data = data};
    start_accepting(listener);
    return listener;
}

void
mca_listener_free(McaListener *listener)
{
    while (listener->clients.length > 0)
        drop_client(g_queue_peek_head(&listener->clients));
    g_source_remove(listener->source);
    g_object_unref(listener->socket);
    g_free(listener);
}
