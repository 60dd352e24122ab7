/* OpenShift's TLS security profiles, in the kubelet's terms. */
#pragma once

#include "common/document/schema.h"

/* Sets tlsMinVersion and tlsCipherSuites in @settings from spec.tlsSecurityProfile of @object. With no such
 * profile, or no object, they are those of Intermediate. */
void mca_tls_profile_apply(json_t *settings, const json_t *object, const McaReading *reading);
