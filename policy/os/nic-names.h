/* Keeping the names of network interfaces. A new major release may name them by another scheme, which would
 * leave the host without the network that its profiles describe. */
#pragma once

#include "common/host/tree.h"

#define MCA_LINKS_DIRECTORY "/etc/systemd/network"

typedef struct {
    char *file;     /* its name in MCA_LINKS_DIRECTORY, which is the one that nmstate would give it */
    char *contents; /* systemd.link(5) */
    char *argument; /* ifname=, for the initramfs; NULL if the address alone is ambiguous */
} McaNicPin;

/* A McaNicPin for each physical Ethernet interface in the /sys of @host that udev has named, unless its file
 * or an ifname= among @kargs is there already. */
GPtrArray *mca_nic_names_pin(McaTree *host, const char *const *kargs, GError **error);
