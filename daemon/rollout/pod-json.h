/* Between the API's JSON and the values of a drain. */
#pragma once

#include "daemon/kube/api.h"
#include "policy/node/eviction.h"

typedef struct {
    char *namespace_name;
    char *name;
    char *uid;
    char *controller_uid; /* or NULL */
    McaPod facts;         /* all but its comebacks */
} McaListedPod;

/* NULL if @object lacks a name or a UID. */
McaListedPod *mca_listed_pod_from_json(const json_t *object);
void mca_listed_pod_free(McaListedPod *pod);

/* Asks for the eviction of this very pod, and not of another that has taken its name. */
McaApiRequest *mca_listed_pod_evict(const McaListedPod *pod, McaApi *api, McaResponseFunc done,
                                    gpointer data);

/* Why an eviction failed. That names the budget, which the server's main message does not. */
GError *mca_listed_pod_read_refusal(const McaResponse *response);
