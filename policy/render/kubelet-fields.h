/* The fields of a KubeletConfiguration, v1beta1, as of Kubernetes 1.34. */
#pragma once

#include "common/document/schema.h"

#define MCA_KUBELET_SETTINGS "spec.kubeletConfig"

/* Returns a copy of @settings, which may be NULL, without nulls and unknown keys. Unlike mca_schema_filter(),
 * it keeps what is empty. Warns of each unknown key, and refuses each value that the kubelet could not read.
 */
json_t *mca_kubelet_fields_filter(json_t *settings, const McaReading *reading);
