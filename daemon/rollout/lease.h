/* The Leases of a rollout, between the API's JSON and the rules' values. docs/rollouts.md lists them. */
#pragma once

#include "daemon/kube/api.h"
#include "policy/rollout/fleet.h"

#define MCA_LEASES_NAMESPACE "mcagent-system"
#define MCA_LEASES_PATH "/apis/coordination.k8s.io/v1/namespaces/" MCA_LEASES_NAMESPACE "/leases"
#define MCA_LEASE_ROLE_LABEL "mcagent/role"

typedef enum {
    MCA_LEASE_LEADER,
    MCA_LEASE_SLOT,
    MCA_LEASE_HALT,
} McaLeaseRole;

/* One version of one. It never changes, and counts its references. */
typedef struct {
    McaLeaseRole role;
    const char *name;
    const char *version;
    const char *holder; /* the name of a Node, or NULL */
    McaSlot slot;
    McaHalt halt;

    /* Of a leader's. */
    gint64 renewed_us; /* Unix time, by its holder's clock */
    guint timeout_s;
    guint lookers;

    json_t *object;
} McaLease;

/* NULL if @object is no Lease of ours. It fits McaMirrorReduceFunc. */
gpointer mca_lease_from_json(json_t *object, gpointer unused);
gpointer mca_lease_ref(gconstpointer lease, gpointer unused);
void mca_lease_unref(gpointer lease);

/* Fills the fleet's slots and halts from @leases, which must outlive them. */
void mca_leases_sort_into(GPtrArray *leases, McaFleet *fleet);

/* The label selector for the slots that the Node @name holds. */
char *mca_lease_select_holder(const char *name);

char *mca_lease_name_leader(const char *pool);

/* New contents. With no @holder, a slot is free. */
json_t *mca_lease_make_leader(const char *pool, const char *holder, guint timeout_s, guint lookers);
json_t *mca_lease_make_slot(const char *pool, guint index, const McaMember *holder);
json_t *mca_lease_make_halt(const McaHalt *halt);

/* Compare and swap: the server takes @object only in place of @seen, or with NULL only if there is none.
 * Otherwise it answers MCA_HTTP_CONFLICT. */
McaApiRequest *mca_lease_swap(McaApi *api, const McaLease *seen, json_t *object, McaResponseFunc done,
                              gpointer data);
McaApiRequest *mca_lease_delete(McaApi *api, const McaLease *seen, McaResponseFunc done, gpointer data);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaLease, mca_lease_unref)
