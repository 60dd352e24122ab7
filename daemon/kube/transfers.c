#include "daemon/kube/transfers.h"

#include "common/error.h"

#include <glib-unix.h>

struct McaTransfers {
    CURLM *multi;
    McaTransferFunc ended;
    GHashTable *sockets; /* descriptor to the id of its source */
    guint timer;
};

static void
drive(McaTransfers *transfers, curl_socket_t socket, int events)
{
    int count;
    curl_multi_socket_action(transfers->multi, socket, events, &count);

    for (CURLMsg *message; (message = curl_multi_info_read(transfers->multi, &count)) != NULL;)
        if (message->msg == CURLMSG_DONE)
            transfers->ended(message->easy_handle, message->data.result);
}

static gboolean
on_socket_ready(int fd, GIOCondition condition, gpointer transfers)
{
    /* After a hang-up there may still be data to read. */
    drive(transfers, fd,
          (condition & (G_IO_IN | G_IO_HUP) ? CURL_CSELECT_IN : 0) |
              (condition & G_IO_OUT ? CURL_CSELECT_OUT : 0) | (condition & G_IO_ERR ? CURL_CSELECT_ERR : 0));
    return G_SOURCE_CONTINUE;
}

static gboolean
on_deadline(gpointer data)
{
    McaTransfers *transfers = data;
    transfers->timer = 0;
    drive(transfers, CURL_SOCKET_TIMEOUT, 0);
    return G_SOURCE_REMOVE;
}

static int
watch_socket(CURL *easy, curl_socket_t socket, int what, void *data, void *socket_data)
{
    McaTransfers *transfers = data;

    g_hash_table_remove(transfers->sockets, GINT_TO_POINTER(socket));
    if (what != CURL_POLL_REMOVE) {
        GIOCondition wanted = (what & CURL_POLL_IN ? G_IO_IN : 0) | (what & CURL_POLL_OUT ? G_IO_OUT : 0);
        guint source = g_unix_fd_add(socket, wanted, on_socket_ready, transfers);
        g_hash_table_insert(transfers->sockets, GINT_TO_POINTER(socket), GUINT_TO_POINTER(source));
    }
    return 0;
}

static int
set_deadline(CURLM *multi, long timeout_ms, void *data)
{
    McaTransfers *transfers = data;

    g_clear_handle_id(&transfers->timer, g_source_remove);
    if (timeout_ms >= 0)
        transfers->timer = g_timeout_add((guint)timeout_ms, on_deadline, transfers);
    return 0;
}

static void
remove_source(gpointer id)
{
    g_source_remove(GPOINTER_TO_UINT(id));
}

McaTransfers *
mca_transfers_new(McaTransferFunc ended)
{
    McaTransfers *transfers = g_new0(McaTransfers, 1);
    transfers->ended = ended;
    transfers->sockets = g_hash_table_new_full(NULL, NULL, NULL, remove_source);

    curl_global_init(CURL_GLOBAL_DEFAULT);
    transfers->multi = curl_multi_init();
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
    curl_multi_setopt(transfers->multi, CURLMOPT_SOCKETDATA, transfers);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERFUNCTION, set_deadline);
    curl_multi_setopt(transfers->multi, CURLMOPT_TIMERDATA, transfers);
    return transfers;
}

void
mca_transfers_free(McaTransfers *transfers)
{
    if (transfers == NULL)
        return;
    curl_multi_cleanup(transfers->multi);
    curl_global_cleanup();
    g_hash_table_unref(transfers->sockets);
    g_clear_handle_id(&transfers->timer, g_source_remove);
    g_free(transfers);
}

gboolean
mca_transfers_add(McaTransfers *transfers, CURL *easy, GError **error)
{
    CURLMcode result = curl_multi_add_handle(transfers->multi, easy);
    return result == CURLM_OK ||
           mca_fail(error, MCA_ERROR_HOST, "starting a request: %s", curl_multi_strerror(result));
}

void
mca_transfers_remove(McaTransfers *transfers, CURL *easy)
{
    curl_multi_remove_handle(transfers->multi, easy);
}
