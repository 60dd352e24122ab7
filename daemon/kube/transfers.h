/* libcurl's multi interface on the default main context. It wakes only for a socket or a deadline. */
#pragma once

#include <curl/curl.h>
#include <glib.h>

typedef struct McaTransfers McaTransfers;

/* Called from the main loop when @easy has ended. It may add and remove transfers, @easy included. */
typedef void (*McaTransferFunc)(CURL *easy, CURLcode result);

McaTransfers *mca_transfers_new(McaTransferFunc ended);
/* Every transfer must have been removed. */
void mca_transfers_free(McaTransfers *transfers);

gboolean mca_transfers_add(McaTransfers *transfers, CURL *easy, GError **error);
/* Does nothing if @easy was never added. */
void mca_transfers_remove(McaTransfers *transfers, CURL *easy);
