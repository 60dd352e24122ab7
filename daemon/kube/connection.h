/* Tells libcurl how to reach the API server and how to log in, as a kubeconfig says. */
#pragma once

#include "daemon/kube/kubeconfig.h"

#include <curl/curl.h>

/* What libcurl refers to without copying. It must outlive the transfer. */
typedef struct McaConnection McaConnection;

/* Points @easy at @path, which is escaped already and may have a query. */
McaConnection *mca_connection_new(CURL *easy, const McaKubeconfig *config, const char *path, GError **error);
void mca_connection_free(McaConnection *connection);

/* "https://HOST:PORT", for messages. */
const char *mca_connection_get_server(const McaConnection *connection);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaConnection, mca_connection_free)
