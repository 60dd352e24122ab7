/* The words of the command line. */
#pragma once

#include "daemon/cli/cli.h"

typedef struct {
    McaFlags flags;
    gboolean once;
    gboolean no_reboot;
    gboolean explain;
    gboolean version;
    GStrv from;
    GStrv with;
    char *root;
    char *kubeconfig;
    char *pool;
    char *node_name;
    char *rollout;
    char *backend;
    char *step;
    char *kubelet_kubeconfig; /* these three are for upstream's commands */
    char *metrics_address;
    char *kubelet_health_url;
    GStrv words;
} McaOptions;

/* @options start as all zeros. With --help, this prints and exits. */
gboolean mca_options_parse(McaOptions *options, char **argv, GError **error);
void mca_options_clear(McaOptions *options);

/* Fails if the options do not go with each other, or with the command. */
gboolean mca_options_check(const McaOptions *options, GError **error);

gboolean mca_options_override_settings(const McaOptions *options, McaSettings *settings, GError **error);

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(McaOptions, mca_options_clear)
