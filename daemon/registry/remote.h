/* A repository of a registry, as a source. A blob whose transfer breaks is resumed. */
#pragma once

#include "daemon/registry/endpoint.h"
#include "daemon/registry/image-source.h"

/* Reads certificates, proxies and pull secrets from @host at the first request, so @host must outlive it. */
McaImageSource *mca_remote_new(const McaEndpoint *endpoint, McaTree *host);
