#include "daemon/rollout/roster.h"

#include "common/collections.h"
#include "daemon/cluster/node-json.h"
#include "daemon/rollout/lease.h"

struct McaRoster {
    McaMirror *nodes; /* Entry */
    McaMirror *leases;
};

/* What is kept of a Node. */
typedef struct {
    McaMember member;
    McaNode *node; /* what the member's strings belong to */
    char *name;
    char *barrier;
    char *pool;
    guint pools_serial; /* for which @pool was chosen */
} Entry;

static void
entry_free(gpointer data)
{
    Entry *entry = data;
    mca_node_free(entry->node);
    g_free(entry->name);
    g_free(entry->barrier);
    g_free(entry->pool);
    g_free(entry);
}

/* As the machine-config controller judges it: an absent condition passes. */
static gboolean
is_ready(const json_t *object)
{
    static const char *const wanted[][2] = {
        {"Ready", "True"}, {"DiskPressure", "False"}, {"NetworkUnavailable", "False"}};

    for (gsize i = 0; i < G_N_ELEMENTS(wanted); i++) {
        const char *status = mca_node_json_get_condition(object, wanted[i][0]);
        if (status != NULL && !g_str_equal(status, wanted[i][1]))
            return FALSE;
    }
    return TRUE;
}

char *
mca_node_choose_pool(const McaNode *node, const McaManifests *pools, McaFindings *findings)
{
    g_autoptr(json_t) labels = mca_node_labels_to_json(node->labels);
    return mca_pool_choose_for_node(pools, labels, &(McaReading){NULL, findings});
}

static gpointer
reduce(json_t *object, gpointer unused)
{
    g_autoptr(McaNode) node = mca_node_from_json(object, NULL);
    if (node == NULL || node->uid == NULL || mca_object_get_name(object) == NULL)
        return NULL;

    const char *asked = mca_node_get(node, MCA_NODE_WANTS_SLOT);
    Entry *entry = g_new0(Entry, 1);
    entry->name = g_strdup(mca_object_get_name(object));
    entry->barrier = g_strdup(json_string_value(mca_object_get_annotation(object, MCA_BARRIER_ANNOTATION)));
    entry->member = (McaMember){
        .name = entry->name,
        .uid = node->uid,
        .zone = g_hash_table_lookup(node->labels, "topology.kubernetes.io/zone"),
        .control_plane = mca_node_is_control_plane(node),
        .ready = is_ready(object),
        .cordoned = node->cordoned,
        .state = mca_node_get(node, MCA_NODE_STATE),
        .reason = mca_node_get(node, MCA_NODE_REASON),
        .waiting_for = mca_node_get(node, MCA_NODE_WAITING_FOR),
        .current = {mca_node_get(node, MCA_NODE_CURRENT_CONFIG), mca_node_get(node, MCA_NODE_CURRENT_IMAGE)},
        .desired = {mca_node_get(node, MCA_NODE_DESIRED_CONFIG), mca_node_get(node, MCA_NODE_DESIRED_IMAGE)},
        .wants_slot = asked != NULL && g_strcmp0(asked, mca_node_get(node, MCA_NODE_DESIRED_CONFIG)) == 0,
    };
    entry->node = g_steal_pointer(&node);
    return entry;
}

McaRoster *
mca_roster_new(McaApi *api, McaMirrorFunc changed, gpointer data)
{
    const McaMirrorSpec nodes = {.what = "all Nodes",
                                 .path = MCA_NODES_PATH,
                                 .reduce = reduce,
                                 .free_item = entry_free,
                                 .changed = changed,
                                 .data = data};
    const McaMirrorSpec leases = {"the Leases",
                                  MCA_LEASES_PATH,
                                  .label_selector = MCA_LEASE_ROLE_LABEL,
                                  .reduce = mca_lease_from_json,
                                  .free_item = mca_lease_unref,
                                  .changed = changed,
                                  .data = data};
    McaRoster *roster = g_new(McaRoster, 1);

    *roster = (McaRoster){mca_mirror_new(api, &nodes), mca_mirror_new(api, &leases)};
    return roster;
}

void
mca_roster_free(McaRoster *roster)
{
    mca_mirror_free(roster->nodes);
    mca_mirror_free(roster->leases);
    g_free(roster);
}

gboolean
mca_roster_is_whole(const McaRoster *roster)
{
    return mca_mirror_is_synced(roster->nodes) && mca_mirror_is_synced(roster->leases) &&
           mca_roster_get_error(roster) == NULL;
}

const GError *
mca_roster_get_error(const McaRoster *roster)
{
    const GError *error = mca_mirror_get_error(roster->nodes);
    return error != NULL ? error : mca_mirror_get_error(roster->leases);
}

GPtrArray *
mca_roster_copy_leases(const McaRoster *roster)
{
    g_autoptr(GPtrArray) leases = mca_mirror_list(roster->leases);
    GPtrArray *copy = g_ptr_array_new_full(leases->len, mca_lease_unref);

    g_ptr_array_extend(copy, leases, mca_lease_ref, NULL);
    return copy;
}

const char *
mca_roster_get_lease_version(const McaRoster *roster, const char *name)
{
    g_autofree char *key = g_strconcat(MCA_LEASES_NAMESPACE "/", name, NULL);
    const McaLease *lease = mca_mirror_get(roster->leases, key);
    return lease != NULL ? lease->version : NULL;
}

const char *
mca_roster_get_barrier(const McaRoster *roster, const char *name)
{
    const Entry *entry = mca_mirror_get(roster->nodes, name);
    return entry != NULL ? entry->barrier : NULL;
}

McaFleet
mca_roster_view(McaRoster *roster, GPtrArray *leases, const McaPace *pace, const McaManifests *pools,
                guint pools_serial)
{
    g_autoptr(GPtrArray) entries = mca_mirror_list(roster->nodes);
    g_autoptr(McaFindings) ignored = mca_findings_new(); /* each agent tells its own */
    McaFleet fleet = {.pool = pace->pool->name,
                      .paused = pace->pool->paused,
                      .retry = pace->retry,
                      .members = g_ptr_array_sized_new(entries->len),
                      .slots = g_ptr_array_new(),
                      .halts = g_ptr_array_new()};
    guint machines = 0;

    MCA_FOREACH (Entry, entry, entries) {
        if (entry->pools_serial != pools_serial) {
            g_free(entry->pool);
            entry->member.pool = entry->pool = mca_node_choose_pool(entry->node, pools, ignored);
            entry->pools_serial = pools_serial;
        }
        machines += g_strcmp0(entry->pool, fleet.pool) == 0;
        g_ptr_array_add(fleet.members, &entry->member);
    }
    fleet.budget = mca_pool_count_slots(pace->pool, machines);
    mca_leases_sort_into(leases, &fleet);
    return fleet;
}

void
mca_fleet_clear(McaFleet *fleet)
{
    g_clear_pointer(&fleet->members, g_ptr_array_unref);
    g_clear_pointer(&fleet->slots, g_ptr_array_unref);
    g_clear_pointer(&fleet->halts, g_ptr_array_unref);
}
