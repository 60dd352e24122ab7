#include "common/collections.h"
#include "daemon/rollout/pool-status.h"
#include "daemon/rollout/roster.h"
#include "policy/rollout/turn.h"

#include <string.h>

#define MAX_NODES 12
#define CONTROL_PLANE_AT MAX_NODES /* in World.slots */

static const char *const names[MAX_NODES] = {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"};

/* A cluster as one value, so that an old copy is a stale cache. */
typedef struct {
    guint count;
    McaMember members[MAX_NODES];
    gboolean deleted[MAX_NODES];
    McaSlot slots[MAX_NODES + 1];
    guint versions[MAX_NODES + 1];
    McaHalt halt; /* with no pool, there is none */
    guint budget;
    gboolean paused;
    const char *retry;
    const char *goal;
} World;

static McaFleet
view(World *world, const char *elected)
{
    McaFleet fleet = {"p",           world->budget,     world->paused,     world->retry,     elected,
                      {world->goal}, g_ptr_array_new(), g_ptr_array_new(), g_ptr_array_new()};

    for (guint i = 0; i < world->count; i++)
        if (!world->deleted[i])
            g_ptr_array_add(fleet.members, &world->members[i]);
    for (guint i = 0; i <= MAX_NODES; i++)
        if (world->slots[i].pool != NULL)
            g_ptr_array_add(fleet.slots, &world->slots[i]);
    if (world->halt.pool != NULL)
        g_ptr_array_add(fleet.halts, &world->halt);
    return fleet;
}

static GArray *
decide(World *world, const char *elected)
{
    g_auto(McaFleet) fleet = view(world, elected);
    return mca_fleet_decide(&fleet);
}

static guint
place_of(guint index)
{
    return index == MCA_SLOT_CONTROL_PLANE ? CONTROL_PLANE_AT : index;
}

static void
set_slot(World *world, guint index, const McaMember *holder)
{
    world->slots[place_of(index)] = (McaSlot){"p", index, holder != NULL ? holder->uid : NULL,
                                              holder != NULL ? holder->desired : (McaGoal){0}};
    world->versions[place_of(index)]++;
}

/* One word for each node: w wants a slot, d is down, c cordoned, m of the control plane, o in another pool, z
 * in a zone, x deleted, O still on the old target; a digit or M is a slot that it holds. */
static World
parse_world(const char *text, guint budget)
{
    g_auto(GStrv) words = g_strsplit(text, " ", -1);
    World world = {g_strv_length(words), .budget = budget, .goal = "new"};

    for (guint i = 0; i < world.count; i++) {
        const char *word = words[i];
        const char *digit = strpbrk(word, "0123456789");

        world.members[i] = (McaMember){names[i],
                                       names[i],
                                       strchr(word, 'o') != NULL ? "other" : "p",
                                       strchr(word, 'z') != NULL ? "east" : NULL,
                                       .control_plane = strchr(word, 'm') != NULL,
                                       .ready = strchr(word, 'd') == NULL,
                                       .cordoned = strchr(word, 'c') != NULL,
                                       .desired = {strchr(word, 'O') != NULL ? "old" : "new"},
                                       .wants_slot = strchr(word, 'w') != NULL};
        world.deleted[i] = strchr(word, 'x') != NULL;
        if (digit != NULL)
            set_slot(&world, *digit - '0', &world.members[i]);
        if (strchr(word, 'M') != NULL)
            set_slot(&world, MCA_SLOT_CONTROL_PLANE, &world.members[i]);
    }
    return world;
}

static char *
describe_moves(World *world)
{
    g_autoptr(GArray) moves = decide(world, "a");
    GString *text = g_string_new(NULL);

    for (guint i = 0; i < moves->len; i++) {
        const McaMove *move = &g_array_index(moves, McaMove, i);
        guint index = move->kind == MCA_MOVE_FREE ? move->slot->index : move->index;

        if (move->kind == MCA_MOVE_LIFT)
            g_string_append(text, "lift ");
        else
            g_string_append_printf(text, "%s%c ", move->kind == MCA_MOVE_FREE ? "free" : move->member->name,
                                   index == MCA_SLOT_CONTROL_PLANE ? 'M' : '0' + (char)index);
    }
    return g_strchomp(g_string_free(text, FALSE));
}

static void
test_who_is_admitted(void)
{
    static const struct {
        const char *nodes;
        guint budget;
        const char *moves;
    } cases[] = {
        {"- - -", 1, ""},         {"w", 1, "a0"},
        {"w w w", 1, "b0"}, /* the elected one goes last */
        {"w w w", 5, "b0 c1 a2"}, {"- w wz", 1, "c0"},
        {"- 0 w", 1, ""},         {"- 1 w w w", 3, "c0 d2"},
        {"- 4 w", 1, ""},       /* the budget has shrunk */
        {"- 0dc w w", 2, "c1"}, /* a holder counts once */
        {"- d w", 1, ""},         {"- c d w w", 3, "d0"},
        {"- od w", 1, "c0"},      {"- w wc", 1, "c0"}, /* an admin's cordon costs nothing more */
        {"- w wd", 1, "c0"},      {"- wc wc", 1, ""},
        {"- 0d w", 1, ""},                           /* a dead holder keeps its slot */
        {"- 0x w", 1, "free0"},   {"- 0o w", 1, ""}, /* it has changed pools since */
        {"- w0 w", 2, "c1"},      {"m wm wm", 3, "b0 bM"},
        {"m 0Mm wm w", 3, "d1"},  {"m w0m", 1, "bM"},
        {"m omM wm", 3, ""},      {"m omd wm", 3, ""},
        {"m wmd wm", 3, "b0 bM"}, {"m 0Mmx", 1, "free0 freeM"},
        {"m wMm wm", 3, "b0"},    {"m w0Mm wm", 3, ""},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        World world = parse_world(cases[i].nodes, cases[i].budget);
        g_autofree char *moves = describe_moves(&world);
        g_test_message("%s", cases[i].nodes);
        g_assert_cmpstr(moves, ==, cases[i].moves);
    }
}

static void
test_who_keeps_all_others_waiting(void)
{
    static const struct {
        const char *nodes;
        guint budget;
        const char *blocker;
    } cases[] = {
        {"- d w", 1, "b"},   {"- d w", 2, NULL}, {"- d -", 1, NULL},   {"- 0c w", 1, NULL},
        {"- wc wc", 1, "c"}, {"od c w", 1, "b"}, {"m omd wm", 3, "b"}, {"- wc w", 1, NULL},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        World world = parse_world(cases[i].nodes, cases[i].budget);
        g_auto(McaFleet) fleet = view(&world, "a");
        const McaMember *blocker = mca_fleet_find_blocker(&fleet);
        g_test_message("%s", cases[i].nodes);
        g_assert_cmpstr(blocker != NULL ? blocker->name : NULL, ==, cases[i].blocker);
    }
}

static void
test_pauses_and_halts(void)
{
    static const struct {
        const char *nodes;
        gboolean paused;
        McaHalt halt;
        const char *retry;
        const char *goal;
        const char *moves;
    } cases[] = {
        {"- w", TRUE, .goal = "new", .moves = ""},
        {"- 0x", TRUE, .goal = "new", .moves = "free0"},
        {"- w", FALSE, {"p", {"new"}}, NULL, "new", ""},
        {"- w", FALSE, {"other", {"new"}}, NULL, "new", "b0"},
        {"- w", FALSE, {"p", {"new"}}, "again", "new", "lift b0"},
        {"- w", FALSE, {"p", {"new"}, "again"}, "again", "new", ""},
        {"- w", FALSE, {"p", {"new"}, "again"}, NULL, "new", ""},
        {"- w", FALSE, {"p", {"new", "image"}}, NULL, "new", "lift b0"},
        {"- w", FALSE, {"p", {"old"}}, NULL, "new", "lift b0"},
        {"- wO w", FALSE, {"p", {"old"}}, NULL, "new", "c0"},
        {"- -", FALSE, {"p", {"old"}}, NULL, NULL, ""},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        World world = parse_world(cases[i].nodes, 1);
        world.paused = cases[i].paused;
        world.halt = cases[i].halt;
        world.retry = cases[i].retry;
        world.goal = cases[i].goal;
        g_autofree char *moves = describe_moves(&world);
        g_test_message("case %zu", i);
        g_assert_cmpstr(moves, ==, cases[i].moves);
    }
}

static void
test_when_a_slot_goes_back(void)
{
    static const struct {
        McaFooting footing;
        gboolean halt_stored;
        McaTurn turn;
    } cases[] = {
        {{MCA_STAGE_UNKNOWN}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_WANTS_SLOT, {"old"}, {"new"}}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_PREPARING, {"old"}, {"new"}}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_UNDER_WAY, {"old"}, {"new"}, TRUE, TRUE}, TRUE, MCA_TURN_KEEP},
        {{MCA_STAGE_IDLE, {"new"}, {"new"}}, FALSE, MCA_TURN_SOAK},
        {{MCA_STAGE_IDLE, {"new"}, {"new"}, TRUE}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_IDLE, {"old"}, {"new"}, TRUE}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_IDLE, {"old"}, {"new"}, TRUE, TRUE}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_IDLE, {"old"}, {"new"}, TRUE, TRUE}, TRUE, MCA_TURN_RELEASE},
        {{MCA_STAGE_IDLE, {"old"}, {"old"}}, FALSE, MCA_TURN_RELEASE},
        {{MCA_STAGE_IDLE, {"old"}, {NULL}, TRUE}, FALSE, MCA_TURN_KEEP},
        {{MCA_STAGE_IDLE, {"old"}, {NULL}, TRUE, .unmanaged = TRUE}, FALSE, MCA_TURN_RELEASE},
        {{MCA_STAGE_WANTS_SLOT, {"old"}, {"newer"}}, FALSE, MCA_TURN_RELEASE},
        {{MCA_STAGE_WANTS_SLOT, {"new"}, {"new", "image"}}, FALSE, MCA_TURN_RELEASE},
        {{MCA_STAGE_HELD_BACK, {"old"}, {"new"}}, FALSE, MCA_TURN_RELEASE},
        {{MCA_STAGE_HELD_BACK, {"old"}, {"new"}, .rebooted = TRUE}, FALSE, MCA_TURN_KEEP},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_test_message("case %zu", i);
        g_assert_cmpint(mca_turn_judge(&cases[i].footing, &(McaGoal){"new"}, cases[i].halt_stored), ==,
                        cases[i].turn);
    }
}

static json_t *
make_counts(int ready)
{
    return json_pack("{s:i, s:i, s:i}", "machineCount", 200, "updatedMachineCount", 200, "readyMachineCount",
                     ready);
}

static void
test_counts_lag_until_all_are_ready(void)
{
    static const struct {
        int written, ready, lag_ms;
    } cases[] = {{200, 200, -1}, {200, 199, 50000}, {198, 199, 50000}, {199, 200, 0}};

    for (gsize i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) pool = json_pack("{s:o}", "status", make_counts(cases[i].written));
        g_autoptr(json_t) status = make_counts(cases[i].ready);
        g_assert_cmpint(mca_pool_status_limit_lag_ms(pool, status), ==, cases[i].lag_ms);
    }
}

/* An agent that takes itself for elected, and may stall for any time between any two of its writes. */
typedef struct {
    World seen;
    GArray *moves;
    guint made;
} Leader;

static gboolean
holds(const World *world, guint node, gboolean control_plane)
{
    for (guint i = 0; i <= MAX_NODES; i++)
        if ((i == CONTROL_PLANE_AT) == control_plane && world->slots[i].holder == names[node])
            return TRUE;
    return FALSE;
}

static void
step_leader(World *world, Leader *leader, const char *name)
{
    if (leader->moves == NULL || leader->made == leader->moves->len) {
        g_clear_pointer(&leader->moves, g_array_unref);
        *leader = (Leader){*world};
        leader->moves = decide(&leader->seen, name);
        return;
    }

    const McaMove *move = &g_array_index(leader->moves, McaMove, leader->made++);
    guint index = move->kind == MCA_MOVE_FREE ? move->slot->index : move->index;
    g_assert_cmpint(move->kind, !=, MCA_MOVE_LIFT);
    if (world->versions[place_of(index)] == leader->seen.versions[place_of(index)])
        set_slot(world, index, move->member);
    else
        leader->made = leader->moves->len;
}

/* Returns whether the node has begun its update. */
static gboolean
step_node(World *world, guint node, McaFooting *footing, gboolean bad)
{
    McaMember *member = &world->members[node];

    if (footing->stage == MCA_STAGE_WANTS_SLOT && holds(world, node, FALSE) &&
        (!member->control_plane || holds(world, node, TRUE))) {
        footing->stage = MCA_STAGE_UNDER_WAY;
        member->wants_slot = FALSE;
        member->cordoned = TRUE;
        return TRUE;
    }
    if (footing->stage == MCA_STAGE_UNDER_WAY) {
        *footing = (McaFooting){MCA_STAGE_IDLE, {bad ? "old" : "new"}, {"new"}, bad, bad};
        member->cordoned = FALSE;
    } else if (footing->rolled_back && world->halt.pool == NULL && g_test_rand_bit()) {
        world->halt = (McaHalt){"p", {"new"}};
    } else if (mca_turn_judge(footing, &(McaGoal){"new"}, world->halt.pool != NULL) != MCA_TURN_KEEP) {
        for (guint i = MAX_NODES + 1; i-- > 0;)
            if (world->slots[i].holder == names[node])
                set_slot(world, world->slots[i].index, NULL);
    }
    return FALSE;
}

static void
check_budget(const World *world)
{
    guint out = 0, control_plane = 0;

    for (guint i = 0; i < world->count; i++) {
        const McaMember *member = &world->members[i];
        out += !world->deleted[i] && (member->cordoned || !member->ready || holds(world, i, FALSE));
        control_plane += !world->deleted[i] && member->cordoned && member->control_plane;
    }
    g_assert_cmpuint(out, <=, world->budget);
    g_assert_cmpuint(control_plane, <=, 1);
}

static void
simulate(gboolean bad)
{
    static const char *const worlds[] = {"w w w w w w w w w w w w", "wm wm wm w w w w w", "w w w w w w w d"};
    World world =
        parse_world(worlds[g_test_rand_int_range(0, G_N_ELEMENTS(worlds))], g_test_rand_int_range(2, 6));
    McaFooting footings[MAX_NODES] = {0};
    Leader leaders[3] = {0};
    guint reached = 0;

    for (guint i = 0; i < world.count; i++)
        footings[i] =
            (McaFooting){world.members[i].ready ? MCA_STAGE_WANTS_SLOT : MCA_STAGE_UNKNOWN, {"old"}, {"new"}};
    for (guint step = 0; step < 3000; step++) {
        guint node = g_test_rand_int_range(0, (gint32)world.count);
        guint dice = g_test_rand_int_range(0, 200);
        guint leader = dice < 4 ? 2 : dice < 15; /* two of them are very slow */

        if (dice < 50)
            step_leader(&world, &leaders[leader], names[leader]);
        else if (dice == 50 && !bad && step < 200)
            world.deleted[node] = TRUE;
        else if (!world.deleted[node])
            reached += step_node(&world, node, &footings[node], bad);
        check_budget(&world);
    }

    g_assert_true(!bad || (reached >= 1 && reached <= world.budget));
    for (guint i = 0; i < world.count && !bad; i++)
        g_assert_true(world.deleted[i] || !world.members[i].wants_slot);
    for (gsize i = 0; i < G_N_ELEMENTS(leaders); i++)
        g_clear_pointer(&leaders[i].moves, g_array_unref);
}

static void
test_three_stale_leaders_keep_the_budget(void)
{
    guint runs = g_strcmp0(g_getenv("MCAGENT_SOAK"), "1") == 0 ? 20000 : 300;

    for (guint i = 0; i < runs; i++)
        simulate(i % 2);
}

int
main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/rollout/who-is-admitted", test_who_is_admitted);
    g_test_add_func("/rollout/pauses-and-halts", test_pauses_and_halts);
    g_test_add_func("/rollout/who-keeps-all-others-waiting", test_who_keeps_all_others_waiting);
    g_test_add_func("/rollout/when-a-slot-goes-back", test_when_a_slot_goes_back);
    g_test_add_func("/rollout/counts-lag-until-all-are-ready", test_counts_lag_until_all_are_ready);
    g_test_add_func("/rollout/three-stale-leaders-keep-the-budget", test_three_stale_leaders_keep_the_budget);
    return g_test_run();
}
