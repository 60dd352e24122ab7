/* One layer of an image as a commit. The commit's tree is what the layer adds, and its metadata is what the
 * layer does to those below, so one commit serves every image that has the layer. */
#pragma once

#include "daemon/os/store.h"
#include "daemon/registry/client.h"

/* Returns the commit only after the whole download has matched its digest. */
char *mca_layer_import(McaStore *store, McaDownload *download, GError **error);

/* Applies the layer @commit to the layers in @root. */
gboolean mca_layer_apply(McaStore *store, const char *commit, OstreeMutableTree *root, GError **error);
