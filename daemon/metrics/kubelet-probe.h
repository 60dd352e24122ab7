/* Asks the kubelet's health endpoint, on the default main context and only when told to. */
#pragma once

#include <glib.h>

typedef struct McaKubeletProbe McaKubeletProbe;

/* Only the status 200 is healthy. */
typedef void (*McaKubeletProbeFunc)(gboolean healthy, gpointer data);

McaKubeletProbe *mca_kubelet_probe_new(const char *url, McaKubeletProbeFunc func, gpointer data);
void mca_kubelet_probe_free(McaKubeletProbe *probe);

/* Does nothing while a request is under way. */
void mca_kubelet_probe_start(McaKubeletProbe *probe);
