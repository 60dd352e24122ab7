/* What machine-config-daemon demands of a host, beyond an empty plan. Each fault is a HandoverUnsafe. */
#pragma once

#include "common/findings.h"
#include "policy/node/node-protocol.h"
#include "policy/plan/plan.h"

/* @applied is the host's current target. */
void mca_handover_check_files(const McaTarget *applied, McaTree *tree, McaFindings *findings);

/* @booted_image is as rpm-ostree names it, or NULL. */
void mca_handover_check_os(const McaTarget *applied, const char *booted_image, McaFindings *findings);

void mca_handover_check_node(const McaTarget *applied, const McaNode *node, McaFindings *findings);
