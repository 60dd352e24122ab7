/* A host whose current config the cluster does not have, as when the installer and the cluster render
 * differently. The host's own copy is the baseline either way; this tells the admin what differs. Calls
 * block. */
#pragma once

#include "daemon/kube/api.h"
#include "daemon/source/source.h"

/* Sets *@lacking to whether the cluster lacks the MachineConfig @name. */
gboolean mca_skew_ask(McaApi *api, const char *name, gboolean *lacking, GError **error);

/* For a @request that the controller has made: adds a warning, and with @record also writes MCA_SKEW_REPORT.
 */
void mca_skew_report(const McaSource *source, McaRequest *request, gboolean record);
