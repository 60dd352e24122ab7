/* Serves one page over HTTP, from the default main context and without ever blocking it. Clients are bounded
 * in number, in what they send and in how long they stay. */
#pragma once

#include <gio/gio.h>

#define MCA_MAX_METRICS_CLIENTS 8

typedef struct McaListener McaListener;

/* Returns the text of /metrics. */
typedef char *(*McaPageFunc)(gpointer data);

/* Reads ADDRESS:PORT, where ADDRESS is an IP address, localhost, or nothing for all of IPv4. */
GSocketAddress *mca_listener_parse_address(const char *text, GError **error);

McaListener *mca_listener_new(const char *address, McaPageFunc page, gpointer data, GError **error);
void mca_listener_free(McaListener *listener);
