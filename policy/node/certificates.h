/* The files that follow the ControllerConfig and not a MachineConfig. See docs/certificates.md. */
#pragma once

#include "common/paths.h"
#include "policy/plan/plan.h"

#define MCA_KUBELET_CA "/etc/kubernetes/kubelet-ca.crt"
#define MCA_CLOUD_CA "/etc/kubernetes/static-pod-resources/configmaps/cloud-config/ca-bundle.pem"
#define MCA_INTERNAL_PULL_SECRET "/etc/mco/internal-registry-pull-secret.json"
/* Beside the files that it describes, so that each deployment has its own. */
#define MCA_CERTIFICATES_RECORD MCA_RECORDS_DIR "/mcagent-certificates.json"

/* Any member may be NULL, or empty. */
typedef struct {
    GBytes *kubelet_ca;
    GBytes *cloud_ca;
    GBytes *pull_secret;
    GHashTable *registries; /* a name such as "registry.example..5000", to the GBytes of its CA */
} McaCertificates;

/* The next transaction on the way to @wanted, which is reached when that has no step. A kill within any of
 * them loses nothing. What cannot be written is left out, and added to @findings. */
McaSteps *mca_certificates_plan(const McaCertificates *wanted, const McaFacts *facts, McaFindings *findings);
