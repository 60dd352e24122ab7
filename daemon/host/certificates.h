/* Writing what the ControllerConfig gives. It blocks, so it runs in a process of its own. */
#pragma once

#include "common/document/json.h"
#include "daemon/host/host.h"

/* Beside the ControllerConfig's own fields, an order may have the API server's CAs, and whether the operator
 * asks for their rotation. */
#define MCA_ORDER_SERVER_CA "serverCA"
#define MCA_ORDER_ROTATE "rotate"

/* @order has fields of the ControllerConfig's spec. One part that fails does not stop the others. Any call
 * also finishes a rotation that was interrupted. */
void mca_certificates_write(McaHost *host, const json_t *order, McaFindings *findings);
