/* The config that a cluster's controller has rendered, and names in the Node's annotations. */
#pragma once

#include "daemon/source/source.h"

/* Asks the cluster once. */
McaRequest *mca_controller_read(const McaSource *source);

/* For a pass of the service, which has fetched @target. */
McaRequest *mca_controller_take(const McaSource *source, const McaClusterTarget *target);
