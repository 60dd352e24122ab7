#include "common/image/proxy.h"

#include "common/text.h"

#include <gio/gio.h>
#include <string.h>

struct McaProxies {
    char *https;
    char *http;
    GStrv exceptions;
};

static GStrv
parse_file(const char *text)
{
    g_autoptr(GRegex) assignment =
        g_regex_new("^[ \\t]*(?:export[ \\t]+)?(\\w+)[ \\t]*=[ \\t]*([\"']?)(.*?)\\2[ \\t]*$",
                    G_REGEX_RAW | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    GStrv variables = g_new0(char *, 1);

    for (g_regex_match(assignment, text, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_autofree char *name = g_match_info_fetch(match, 1);
        g_autofree char *value = g_match_info_fetch(match, 3);
        variables = g_environ_setenv(variables, name, value, TRUE);
    }
    return variables;
}

static const char *
get(const char *const *variables, const char *name)
{
    g_autofree char *upper = g_ascii_strup(name, -1);
    const char *value = g_environ_getenv((char **)variables, name);
    if (mca_text_is_empty(value))
        value = g_environ_getenv((char **)variables, upper);
    return mca_text_is_empty(value) ? NULL : value;
}

static const char *
get_proxy(const char *const *variables, const char *name)
{
    const char *value = get(variables, name);
    return value != NULL ? value : get(variables, "all_proxy");
}

McaProxies *
mca_proxies_new(const char *file, const char *const *environment)
{
    g_auto(GStrv) assigned = parse_file(file);
    const char *const *variables = (const char *const *)assigned;
    if (get_proxy(variables, "https_proxy") == NULL && get_proxy(variables, "http_proxy") == NULL)
        variables = environment;

    const char *exceptions = get(variables, "no_proxy");
    g_autofree char *lower = g_ascii_strdown(exceptions != NULL ? exceptions : "", -1);
    McaProxies *proxies = g_new0(McaProxies, 1);
    proxies->https = g_strdup(get_proxy(variables, "https_proxy"));
    proxies->http = g_strdup(get_proxy(variables, "http_proxy"));
    proxies->exceptions = g_strsplit_set(lower, ", \t", -1);
    return proxies;
}

void
mca_proxies_free(McaProxies *proxies)
{
    g_free(proxies->https);
    g_free(proxies->http);
    g_strfreev(proxies->exceptions);
    g_free(proxies);
}

static gboolean
covers_address(const char *range, GInetAddress *address)
{
    g_autoptr(GInetAddressMask) mask = g_inet_address_mask_new_from_string(range, NULL);
    return mask != NULL && g_inet_address_mask_matches(mask, address);
}

/* example.com covers itself and its subdomains; .example.com and *.example.com cover only those. */
static gboolean
covers_name(const char *domain, const char *host)
{
    domain += g_str_has_prefix(domain, "*.");
    g_autofree char *suffix = g_strconcat(domain[0] == '.' ? "" : ".", domain, NULL);
    return g_str_equal(host, domain) || g_str_has_suffix(host, suffix);
}

static gboolean
covers(const char *exception, const char *host, guint port)
{
    g_autoptr(GInetAddress) address = g_inet_address_new_from_string(host);
    if (g_str_equal(exception, "*") || (address != NULL && covers_address(exception, address)))
        return TRUE;

    g_autoptr(GSocketConnectable) parsed = g_network_address_parse(exception, (guint16)port, NULL);
    if (parsed == NULL || g_network_address_get_port(G_NETWORK_ADDRESS(parsed)) != port)
        return FALSE;
    const char *name = g_network_address_get_hostname(G_NETWORK_ADDRESS(parsed));
    return address != NULL ? covers_address(name, address) : covers_name(name, host);
}

const char *
mca_proxies_choose(const McaProxies *proxies, const char *scheme, const char *host, guint port)
{
    g_autofree char *lower = g_ascii_strdown(host, -1);
    for (char **exception = proxies->exceptions; *exception != NULL; exception++)
        if (**exception != '\0' && covers(*exception, lower, port))
            return NULL;
    return g_str_equal(scheme, "https") ? proxies->https : proxies->http;
}

GStrv
mca_proxies_to_environment(const McaProxies *proxies)
{
    g_autofree char *exceptions = g_strjoinv(",", proxies->exceptions);
    const char *const settings[][2] = {{"https_proxy", proxies->https},
                                       {"http_proxy", proxies->http},
                                       {"all_proxy"},
                                       {"no_proxy", exceptions}};
    GStrv variables = g_new0(char *, 1);

    for (gsize i = 0; i < G_N_ELEMENTS(settings); i++) {
        g_autofree char *upper = g_ascii_strup(settings[i][0], -1);
        const char *value = settings[i][1] != NULL ? settings[i][1] : "";
        variables = g_environ_setenv(variables, settings[i][0], value, TRUE);
        variables = g_environ_setenv(variables, upper, value, TRUE);
    }
    return variables;
}
