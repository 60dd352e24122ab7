#include "daemon/metrics/kubelet-probe.h"

#include "daemon/kube/api.h"
#include "daemon/kube/transfers.h"

#define TIMEOUT_S 20L /* over before a scraper's next visit */

struct McaKubeletProbe {
    char *url;
    McaKubeletProbeFunc func;
    gpointer data;
    McaTransfers *transfers;
    CURL *easy; /* or NULL */
};

static void
stop(McaKubeletProbe *probe)
{
    if (probe->easy == NULL)
        return;
    mca_transfers_remove(probe->transfers, probe->easy);
    g_clear_pointer(&probe->easy, curl_easy_cleanup);
}

static void
on_ended(CURL *easy, CURLcode result)
{
    char *self = NULL;
    long status = 0;

    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &self);
    curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &status);
    McaKubeletProbe *probe = (gpointer)self;
    stop(probe);
    probe->func(result == CURLE_OK && status == MCA_HTTP_OK, probe->data);
}

static size_t
discard(char *bytes, size_t size, size_t count, void *unused)
{
    return size * count;
}

McaKubeletProbe *
mca_kubelet_probe_new(const char *url, McaKubeletProbeFunc func, gpointer data)
{
    McaKubeletProbe *probe = g_new(McaKubeletProbe, 1);
    *probe = (McaKubeletProbe){g_strdup(url), func, data, mca_transfers_new(on_ended)};
    return probe;
}

void
mca_kubelet_probe_free(McaKubeletProbe *probe)
{
    stop(probe);
    mca_transfers_free(probe->transfers);
    g_free(probe->url);
    g_free(probe);
}

void
mca_kubelet_probe_start(McaKubeletProbe *probe)
{
    if (probe->easy != NULL || (probe->easy = curl_easy_init()) == NULL)
        return;

    curl_easy_setopt(probe->easy, CURLOPT_URL, probe->url);
    curl_easy_setopt(probe->easy, CURLOPT_PROXY, "");
    curl_easy_setopt(probe->easy, CURLOPT_TIMEOUT, TIMEOUT_S);
    curl_easy_setopt(probe->easy, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(probe->easy, CURLOPT_FORBID_REUSE, 1L);
    curl_easy_setopt(probe->easy, CURLOPT_WRITEFUNCTION, discard);
    curl_easy_setopt(probe->easy, CURLOPT_PRIVATE, probe);
    if (!mca_transfers_add(probe->transfers, probe->easy, NULL))
        stop(probe);
}
