/* Which proxy a request goes through, by the variables https_proxy, http_proxy, all_proxy and no_proxy. */
#pragma once

#include <glib.h>

#define MCA_PROXY_FILE "/etc/mco/proxy.env"

typedef struct McaProxies McaProxies;

/* Takes all from @file, the text of a systemd EnvironmentFile, if that names a proxy, and else from
 * @environment. */
McaProxies *mca_proxies_new(const char *file, const char *const *environment);
void mca_proxies_free(McaProxies *proxies);

/* The proxy's URL, which may hold a password; NULL to connect directly. An IPv6 @host has no brackets. */
const char *mca_proxies_choose(const McaProxies *proxies, const char *scheme, const char *host, guint port);

/* NAME=VALUE for each of those variables, in both cases, so that a child inherits none that says otherwise.
 */
GStrv mca_proxies_to_environment(const McaProxies *proxies);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaProxies, mca_proxies_free)
