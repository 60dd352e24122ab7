#include "daemon/cli/pool.h"

#include "common/collections.h"
#include "common/text.h"
#include "daemon/cli/print.h"
#include "daemon/cli/table.h"
#include "daemon/rollout/lease.h"
#include "daemon/rollout/roster.h"

#include <stdio.h>

static McaApi *
connect_to_cluster(const McaSource *source, GError **error)
{
    g_autofree char *kubeconfig = mca_source_locate_kubeconfig(source, error);
    return kubeconfig != NULL ? mca_api_new(kubeconfig, error) : NULL;
}

static void
ignore_news(gpointer unused)
{
}

static McaManifests *
fetch_pools(McaApi *api, GError **error)
{
    g_autoptr(json_t) list = mca_api_send_and_wait(api, &(McaApiCall){.path = MCA_POOLS_PATH}, NULL, error);
    if (list == NULL)
        return NULL;

    McaManifests *pools = mca_manifests_new();
    json_array_extend(pools->objects[MCA_OBJECT_POOL], json_object_get(list, "items"));
    return pools;
}

static McaRoster *
fetch_roster(McaApi *api, GError **error)
{
    g_autoptr(McaRoster) roster = mca_roster_new(api, ignore_news, NULL);

    while (!mca_roster_is_whole(roster) && mca_roster_get_error(roster) == NULL)
        g_main_context_iteration(NULL, TRUE);
    if (mca_roster_is_whole(roster))
        return g_steal_pointer(&roster);
    g_propagate_error(error, g_error_copy(mca_roster_get_error(roster)));
    return NULL;
}

static json_t *
describe_goal(const McaGoal *goal)
{
    return json_pack("{s:s?, s:s?}", "config", goal->config, "image", goal->image);
}

static json_t *
describe_member(const McaFleet *fleet, const McaMember *member)
{
    const McaSlot *slot = mca_fleet_find_slot(fleet, member);

    return json_pack("{s:s, s:s?, s:o, s:o, s:b, s:b, s:o?, s:s?, s:s?}", "name", member->name, "state",
                     member->state, "current", describe_goal(&member->current), "desired",
                     describe_goal(&member->desired), "ready", member->ready, "cordoned", member->cordoned,
                     "slot", slot != NULL ? json_integer(slot->index) : NULL, "waitingFor",
                     member->waiting_for, "reason", member->reason);
}

static json_t *
describe_fleet(McaFleet *fleet, const json_t *pool, GPtrArray *leases)
{
    g_autofree char *leader = mca_lease_name_leader(fleet->pool);
    g_autoptr(json_t) nodes = json_array();
    g_autoptr(json_t) halts = json_array();

    fleet->goal = (McaGoal){mca_json_get_string(pool, "status.target.name"),
                            mca_json_get_string(pool, "status.target.image")};
    MCA_FOREACH (const McaLease, lease, leases)
        if (g_str_equal(lease->name, leader))
            fleet->elected = lease->holder;
    MCA_FOREACH (const McaMember, member, fleet->members)
        if (g_strcmp0(member->pool, fleet->pool) == 0)
            json_array_append_new(nodes, describe_member(fleet, member));
    MCA_FOREACH (const McaHalt, halt, fleet->halts)
        if (mca_fleet_find_halt(fleet, &halt->goal) == halt)
            json_array_append_new(halts, json_pack("{s:o, s:s?, s:s?}", "target", describe_goal(&halt->goal),
                                                   "node", halt->node, "reason", halt->reason));

    const McaMember *blocker = mca_fleet_find_blocker(fleet);
    return json_pack("{s:s, s:b, s:i, s:s?, s:o, s:s?, s:s?, s:O, s:s?, s:O, s:[]}", "pool", fleet->pool,
                     "paused", fleet->paused, "maxUnavailable", fleet->budget, "elected", fleet->elected,
                     "target", describe_goal(&fleet->goal), "stream",
                     mca_json_get_string(pool, "status.osImageStream.name"), "targetStream",
                     mca_json_get_string(pool, "status.target.stream"), "halts", halts, "blockedBy",
                     blocker != NULL ? blocker->name : NULL, "nodes", nodes, "problems");
}

static char *
show(const json_t *object, const char *path)
{
    const char *text = mca_json_get_string(object, path);
    return mca_text_printable(text != NULL ? text : "-");
}

static void
print_field(const char *label, const json_t *object, const char *path)
{
    g_autofree char *value = show(object, path);
    if (mca_json_get(object, path) != NULL)
        printf("%-11s%s\n", label, value);
}

static char *
show_detail(const json_t *node)
{
    if (mca_json_get(node, "waitingFor") == NULL)
        return show(node, "reason");

    g_autofree char *awaited = show(node, "waitingFor");
    g_autofree char *reason = show(node, "reason");
    return mca_json_get(node, "reason") != NULL
               ? g_strdup_printf("waiting for %s; before: %s", awaited, reason)
               : g_strdup_printf("waiting for %s", awaited);
}

static void
add_row(GPtrArray *cells, const json_t *node)
{
    const json_t *slot = mca_json_get(node, "slot");

    g_ptr_array_add(cells, show(node, "name"));
    g_ptr_array_add(cells, show(node, "state"));
    g_ptr_array_add(cells, show(node, "current.config"));
    g_ptr_array_add(cells,
                    g_strconcat(json_is_true(mca_json_get(node, "ready")) ? "ready" : "down",
                                json_is_true(mca_json_get(node, "cordoned")) ? ",cordoned" : "", NULL));
    g_ptr_array_add(cells,
                    slot != NULL ? g_strdup_printf("%d", (int)json_integer_value(slot)) : g_strdup("-"));
    g_ptr_array_add(cells, show_detail(node));
}

static void
print_text(const json_t *report, const McaFleet *fleet)
{
    static const char *const titles[] = {"NODE", "STATE", "CONFIG", "HEALTH", "SLOT", "DETAIL", NULL};
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    const McaCensus census = mca_fleet_count(fleet);
    size_t i;
    json_t *item;

    printf("%-11s%s%s\n", "Pool:", fleet->pool, fleet->paused ? " (paused)" : "");
    printf("%-11s%u of %u updated, %u unavailable of at most %u\n", "Nodes:", census.updated, census.machines,
           census.unavailable, fleet->budget);
    print_field("Stream:", report, "stream");
    print_field("Target:", report, "target.config");
    print_field("", report, "target.image");
    print_field("On stream:", report, "targetStream");
    print_field("Elected:", report, "elected");
    print_field("Waits for:", report, "blockedBy");
    json_array_foreach (json_object_get(report, "halts"), i, item) {
        print_field("Halted:", item, "target.config");
        print_field("By:", item, "node");
        print_field("Because:", item, "reason");
    }

    json_array_foreach (json_object_get(report, "nodes"), i, item)
        add_row(cells, item);
    putchar('\n');
    mca_table_print(titles, cells);
}

static int
fail_for_no_pool(const McaInvocation *invocation, const char *cure)
{
    g_autoptr(GError) error = NULL;
    mca_fail(&error, MCA_ERROR_SOURCE_UNAVAILABLE, "the cluster has no MachineConfigPool %s; %s",
             invocation->source.settings->pool, cure);
    return mca_cli_fail(&invocation->flags, error);
}

int
mca_command_pool_status(const McaInvocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaApi) api = connect_to_cluster(&invocation->source, &error);
    g_autoptr(McaManifests) pools = api != NULL ? fetch_pools(api, &error) : NULL;
    g_autoptr(McaRoster) roster = pools != NULL ? fetch_roster(api, &error) : NULL;
    if (roster == NULL)
        return mca_cli_fail(&invocation->flags, error);

    g_auto(McaPace) pace = mca_pace_read(pools, invocation->source.settings->pool, NULL);
    if (pace.pool->object == NULL && !mca_pool_is_built_in(pace.pool->name))
        return fail_for_no_pool(invocation, "see `kubectl get mcp`");

    g_autoptr(GPtrArray) leases = mca_roster_copy_leases(roster);
    g_auto(McaFleet) fleet = mca_roster_view(roster, leases, &pace, pools, 1);
    g_autoptr(json_t) report = describe_fleet(&fleet, pace.pool->object, leases);
    if (invocation->flags.json) {
        mca_print_json(report);
    } else {
        print_text(report, &fleet);
    }
    return MCA_EXIT_SUCCESS;
}

/* Every agent watches the pool, so one mark there lifts both the halt and the holds of the nodes that failed.
 */
int
mca_command_pool_retry(const McaInvocation *invocation)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaApi) api = connect_to_cluster(&invocation->source, &error);
    if (api == NULL)
        return mca_cli_fail(&invocation->flags, error);

    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *mark = g_date_time_format_iso8601(now);
    g_autofree char *path = mca_api_locate(MCA_POOLS_PATH, invocation->source.settings->pool, NULL);
    g_autoptr(json_t) patch =
        json_pack("{s:{s:{s:s}}}", "metadata", "annotations", MCA_POOL_RETRY_ANNOTATION, mark);
    long status;
    g_autoptr(json_t) pool =
        mca_api_send_and_wait(api, &(McaApiCall){"PATCH", path, patch, MCA_API_MERGE_PATCH}, &status, &error);
    if (status == MCA_HTTP_NOT_FOUND)
        return fail_for_no_pool(invocation, "create it, or change the target");
    if (pool == NULL)
        return mca_cli_fail(&invocation->flags, error);

    printf("Pool %s tries its target again.\n", invocation->source.settings->pool);
    return MCA_EXIT_SUCCESS;
}
