/* Tells libcurl how to reach the API server and how to log in, as a kubeconfig says. */
#pragma once

#include "daemon/kube/kubeconfig.h"

#include <curl/curl.h>

/* What libcurl refers to without copying. Each transfer needs a reference for as long as it lasts. */
typedef struct McaConnection McaConnection;

#define MCA_SOCKET_KEPT_S 1

typedef enum {
    MCA_SOCKET_OWN,
    MCA_SOCKET_KEPT,   /* for the McaConnection's next transfer, which must come within MCA_SOCKET_KEPT_S */
    MCA_SOCKET_SHARED, /* with its other transfers, where that can be */
} McaSocketUse;

McaConnection *mca_connection_new(const McaKubeconfig *config, GError **error);
McaConnection *mca_connection_ref(McaConnection *connection);
void mca_connection_unref(McaConnection *connection);

/* Whether @config has the server and the certificates that this was made from. */
gboolean mca_connection_suits(const McaConnection *connection, const McaKubeconfig *config);

/* Points @easy at @path, which is escaped already and may have a query. @config must suit. */
void mca_connection_apply(const McaConnection *connection, CURL *easy, const McaKubeconfig *config,
                          const char *path, McaSocketUse use);

/* "https://HOST:PORT", for messages. */
const char *mca_connection_get_server(const McaConnection *connection);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaConnection, mca_connection_unref)
