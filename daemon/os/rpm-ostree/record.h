/* What an rpm-ostree deployment was made from, and which of its packages are ours.
 *
 * One that we made says so in its origin. rpm-ostree drops that whenever it makes the next, so any other is
 * recognised by its requests, the config that the host is on, and the last one that we did make. */
#pragma once

#include "daemon/os/deployments.h"
#include "policy/rpm/layers.h"

/* Asks no daemon. Unless @ours is NULL, it is set too. */
McaBuild *mca_rpm_record_read(const McaDeployments *deployments, OstreeDeployment *deployment,
                              McaRpmLayers **ours, GError **error);

/* The origin that makes the staged deployment ours. */
GKeyFile *mca_rpm_record_new(const McaDeployments *deployments, const McaOsSpec *spec,
                             const McaRpmLayers *ours, GError **error);

/* Sets *@release to that of the OS in @commit, which may leave it NULL. */
gboolean mca_rpm_record_find_release(const McaDeployments *deployments, const char *commit, char **release,
                                     GError **error);
