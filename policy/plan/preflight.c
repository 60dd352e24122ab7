/* What can be known to fail before anything is written. */
#include "common/collections.h"
#include "common/limits.h"
#include "common/paths.h"
#include "policy/plan/draft.h"
#include "policy/plan/irreconcilable.h"

#define BLOCK_BYTES (4 * MCA_KIB)
#define SPARE_BYTES MCA_MIB /* left over on each file system, for directories that grow and for the state */

static guint64
weigh(const McaInode *inode)
{
    gsize size = inode->contents != NULL ? g_bytes_get_size(inode->contents) : 0;
    return inode->type != MCA_INODE_ABSENT ? (size / BLOCK_BYTES + 1) * BLOCK_BYTES : 0;
}

static const char *
find_obstacle(const McaFacts *facts, const McaStep *step, const McaClaim *claim, const McaRoom *room)
{
    if (facts->image_based && !mca_path_is_within(step->path, "/etc") &&
        !mca_path_is_within(step->path, "/var"))
        return "is part of the read-only OS image; choose a path under /etc or /var, or build it into the "
               "image";
    if (step->before->type == MCA_INODE_SPECIAL)
        return "is a device, socket or FIFO by now; move it away";
    if (facts->root_uid != 0 && step->after->type != MCA_INODE_ABSENT && step->after->uid != facts->root_uid)
        return "is to belong to another user; run as root";
    if (facts->root_uid != 0 && claim != NULL && step->after->type != MCA_INODE_ABSENT &&
        step->after->gid != facts->root_gid && step->after->gid != step->before->gid)
        return "is to belong to another group; run as root";
    return room->obstacle;
}

typedef struct {
    guint64 filesystem; /* first, as the table's key */
    guint64 free_bytes;
    guint64 needed_bytes;
    const char *example;
} Demand;

static void
add_demand(GHashTable *demands, const McaRoom *room, const char *path, guint64 bytes)
{
    Demand *demand = g_hash_table_lookup(demands, &room->filesystem);
    if (demand == NULL) {
        demand = g_new(Demand, 1);
        *demand = (Demand){room->filesystem, room->free_bytes, SPARE_BYTES, path};
        g_hash_table_add(demands, demand);
    }
    demand->needed_bytes += bytes;
}

static void
check_demand(gpointer key, gpointer value, gpointer findings)
{
    const Demand *demand = value;
    if (demand->needed_bytes <= demand->free_bytes)
        return;

    g_autofree char *needed = g_format_size_full(demand->needed_bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *left = g_format_size_full(demand->free_bytes, G_FORMAT_SIZE_IEC_UNITS);
    mca_findings_refuse(findings, MCA_ERROR_NO_SPACE,
                        "the file system of %s has %s free, and the update needs %s; make room there",
                        demand->example, left, needed);
}

/* A path where nothing stands yet has the room of its directory. @rooms keeps that for its siblings. */
static McaRoom
measure(const McaFacts *facts, const McaStep *step, GHashTable *rooms)
{
    g_autofree char *parent = g_path_get_dirname(step->path);
    const McaRoom *known = g_hash_table_lookup(rooms, parent);
    if (known != NULL && step->before->type == MCA_INODE_ABSENT)
        return *known;

    McaRoom room = facts->measure(facts->measure_data, step->path);
    if (room.obstacle == NULL)
        g_hash_table_insert(rooms, g_steal_pointer(&parent), g_memdup2(&room, sizeof room));
    return room;
}

static void
check_room(McaDraft *draft)
{
    const McaFacts *facts = draft->facts;
    g_autoptr(GHashTable) demands = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    g_autoptr(GHashTable) rooms = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    guint64 state_bytes = 0;

    MCA_FOREACH (const McaStep, step, draft->plan->steps->paths) {
        const McaClaim *claim = g_hash_table_lookup(draft->claims, step->path);
        McaRoom room = measure(facts, step, rooms);
        const char *obstacle = find_obstacle(facts, step, claim, &room);

        /* What stops a parent directory stops the file in it, which is reported. */
        if (obstacle != NULL && (claim == NULL || claim->by.kind != MCA_KIND_PARENT))
            mca_findings_refuse(draft->findings, MCA_ERROR_PATH_NOT_WRITABLE, "%s: %s %s",
                                claim != NULL ? claim->by.where : draft->target->config->where, step->path,
                                obstacle);
        if (obstacle == NULL)
            add_demand(demands, &room, step->path, weigh(step->after));
        /* The journal holds what was there, and the state a copy of the config. */
        state_bytes +=
            weigh(step->before) + (g_str_equal(step->path, MCA_CURRENT_CONFIG) ? weigh(step->after) : 0);
    }
    if (mca_plan_is_empty(draft->plan))
        return;

    McaRoom room = facts->measure(facts->measure_data, MCA_STATE_DIR "/journal");
    if (room.obstacle != NULL)
        mca_findings_refuse(draft->findings, MCA_ERROR_PATH_NOT_WRITABLE,
                            "the journal in " MCA_STATE_DIR " %s", room.obstacle);
    else
        add_demand(demands, &room, MCA_STATE_DIR, state_bytes);
    g_hash_table_foreach(demands, check_demand, draft->findings);
}

void
mca_draft_preflight(McaDraft *draft)
{
    if (!draft->facts->past_commit)
        mca_irreconcilable_check(draft->target, draft->current, draft->facts, draft->findings);
    check_room(draft);
}
