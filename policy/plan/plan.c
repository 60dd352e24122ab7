#include "policy/plan/plan.h"

#include "common/collections.h"
#include "common/host/overlay.h"
#include "common/paths.h"
#include "common/text.h"
#include "policy/disruption/disruption.h"
#include "policy/plan/draft.h"
#include "policy/plan/installed.h"
#include "policy/plan/snapshot.h"

McaTarget *
mca_target_new(McaConfig *config, const char *layered_image)
{
    McaTarget *target = g_new(McaTarget, 1);
    *target = (McaTarget){config, g_strdup(layered_image), .policy = mca_node_policy_new()};
    return target;
}

void
mca_target_free(McaTarget *target)
{
    mca_config_free(target->config);
    g_free(target->layered_image);
    g_clear_pointer(&target->way_back, mca_os_spec_free);
    g_free(target->image_digest);
    g_free(target->extensions_digest);
    mca_node_policy_unref(target->policy);
    g_free(target);
}

const char *
mca_target_get_image(const McaTarget *target)
{
    return target->layered_image != NULL ? target->layered_image : target->config->os->image;
}

static void
claim_free(gpointer data)
{
    McaClaim *claim = data;
    g_free(claim->spelling);
    g_free(claim);
}

/* Its warnings were given when it was applied. */
static McaConfig *
parse_current_config(McaDraft *draft, GBytes *stored)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaConfig) config = mca_config_parse(stored, MCA_CURRENT_CONFIG, findings);
    if (mca_findings_ok(findings))
        return g_steal_pointer(&config);

    mca_findings_warn(draft->findings, "the current config is unusable, and an apply replaces it: %s",
                      ((GError *)findings->problems->pdata[0])->message);
    return NULL;
}

static McaLedger *
read_ledger(McaDraft *draft)
{
    g_autoptr(McaInode) file = mca_draft_follow(draft, MCA_LEDGER, MCA_LOOKUP_CONTENTS);
    g_autoptr(GError) error = NULL;
    g_autoptr(McaLedger) ledger = file->contents != NULL ? mca_ledger_parse(file->contents, &error) : NULL;

    if (error != NULL)
        mca_findings_refuse(draft->findings, MCA_ERROR_STATE_UNREADABLE,
                            MCA_LEDGER ": %s; restore it, or remove it to go by currentconfig and orig/",
                            error->message);

    /* With another name there, another daemon has been at work since. */
    if (draft->current != NULL && (ledger == NULL || g_strcmp0(ledger->config, draft->current->name) != 0))
        return mca_draft_adopt(draft, ledger);
    if (ledger == NULL)
        ledger = mca_ledger_new();
    if (draft->current == NULL)
        mca_draft_adopt_by_traces(draft, ledger);
    return g_steal_pointer(&ledger);
}

static gboolean
means_the_same(const McaConfig *a, const McaConfig *b)
{
    if (a == b)
        return TRUE;
    if (a == NULL || !g_str_equal(a->name, b->name))
        return FALSE;

    g_autofree char *first = mca_config_digest(a);
    g_autofree char *second = mca_config_digest(b);
    return g_str_equal(first, second);
}

static void
put_record(McaDraft *draft, const char *path, GBytes *contents, guint32 mode)
{
    g_autoptr(McaInode) file = mca_draft_new_file(draft, contents, mode);
    mca_draft_put_own(draft, path, file);
}

static void
put_records(McaDraft *draft, GBytes *config)
{
    const char *image = draft->target->layered_image != NULL ? draft->target->layered_image : "";
    g_autoptr(GBytes) image_bytes = g_bytes_new(image, strlen(image));

    draft->new->config = g_strdup(draft->target->config->name);
    g_autoptr(GBytes) ledger = mca_ledger_serialize(draft->new);

    put_record(draft, MCA_CURRENT_CONFIG, config, 0600);
    put_record(draft, MCA_CURRENT_IMAGE, image_bytes, 0644);
    put_record(draft, MCA_LEDGER, ledger, 0600);
}

/* The config that was applied last, or NULL. If it is @wanted, the plan need not hold a second copy. */
static GBytes *
read_record(McaDraft *draft, const char *path, GBytes *wanted)
{
    g_autofree char *resolved = mca_tree_resolve(draft->facts->tree, path, MCA_RESOLVE_ALL, NULL);
    if (resolved != NULL && mca_tree_surely_holds(draft->facts->tree, resolved, wanted))
        return g_bytes_ref(wanted);

    g_autoptr(McaInode) file = mca_draft_follow(draft, path, MCA_LOOKUP_CONTENTS);
    if (file->contents == NULL)
        return NULL;
    return g_bytes_ref(g_bytes_equal(file->contents, wanted) ? wanted : file->contents);
}

/* Spares reading the largest file a second time, at the point where the plan holds most. */
static void
note_record_if_intact(McaDraft *draft, GBytes *stored)
{
    g_autoptr(McaInode) file =
        mca_draft_lookup(draft, draft->facts->tree, MCA_CURRENT_CONFIG, MCA_LOOKUP_METADATA);
    if (file->type != MCA_INODE_FILE)
        return;

    g_autoptr(McaInode) found = mca_inode_new_file(stored, file->mode, file->uid, file->gid);
    g_autoptr(McaInode) wanted =
        mca_draft_lookup(draft, draft->tree, MCA_CURRENT_CONFIG, MCA_LOOKUP_CONTENTS);
    if (mca_inode_equal(found, wanted))
        g_hash_table_insert(draft->intact, (gpointer)MCA_CURRENT_CONFIG, g_steal_pointer(&wanted));
}

static void
draw_up(McaDraft *draft)
{
    g_autoptr(GBytes) wanted = mca_config_serialize(draft->target->config);
    const char *record = mca_installed_locate_current(draft->tree);
    g_autoptr(GBytes) stored = read_record(draft, record, wanted);
    g_autoptr(McaConfig) parsed =
        stored != NULL && stored != wanted ? parse_current_config(draft, stored) : NULL;
    g_autofree char *image = g_strstrip(mca_draft_read_text(draft, MCA_CURRENT_IMAGE));

    draft->current = stored == wanted ? draft->target->config : parsed;
    draft->plan->current_name = g_strdup(draft->current != NULL ? draft->current->name : NULL);
    draft->plan->current_image = g_strdup(mca_text_is_empty(image) ? NULL : image);

    g_autoptr(McaLedger) old = draft->old = read_ledger(draft);
    g_autoptr(McaLedger) new = draft->new = mca_ledger_new();
    g_autoptr(GPtrArray) reserved = draft->reserved = mca_draft_list_reserved(draft);
    g_autoptr(GPtrArray) synced = draft->synced = mca_draft_give_up_synced(draft);
    if (!mca_findings_ok(draft->findings))
        return;

    mca_draft_plan_os(draft);
    mca_draft_restore_originals(draft);
    mca_draft_spare_kubeconfigs(draft);
    mca_draft_claim_storage(draft);
    mca_draft_claim_units(draft);
    mca_draft_claim_users(draft);
    mca_draft_claim_live_image(draft);
    mca_draft_keep_originals(draft);
    mca_draft_tidy_install(draft);
    gboolean same_config = means_the_same(draft->current, draft->target->config);
    draft->plan->is_current =
        same_config && g_strcmp0(draft->plan->current_image, draft->target->layered_image) == 0;
    gboolean record_stays = same_config && g_str_equal(record, MCA_CURRENT_CONFIG);
    put_records(draft, record_stays ? stored : wanted);
    if (record_stays)
        note_record_if_intact(draft, stored);
    mca_draft_compare(draft);
    mca_draft_preflight(draft);
}

McaPlan *
mca_plan_new(const McaTarget *target, const McaFacts *facts)
{
    g_autoptr(McaTree) snapshot = mca_snapshot_new(facts->tree);
    McaFacts fixed = *facts;
    fixed.tree = snapshot;

    McaPlan *plan = g_new0(McaPlan, 1);
    plan->findings = mca_findings_new();
    plan->changes = mca_changes_new();
    plan->actions = mca_actions_new();
    plan->steps = mca_steps_new();
    plan->policy = mca_node_policy_ref(target->policy);
    plan->result = mca_overlay_new(snapshot);

    g_autoptr(GHashTable) claims = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, claim_free);
    g_autoptr(GHashTable) changes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) intact =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)mca_inode_unref);
    draw_up(&(McaDraft){target, &fixed, plan, plan->findings, plan->result, .claims = claims,
                        .changes = changes, .intact = intact});
    mca_disruption_decide(plan);

    /* The result outlives this moment. */
    mca_overlay_set_base(plan->result, facts->tree);
    return plan;
}

void
mca_plan_free(McaPlan *plan)
{
    mca_findings_free(plan->findings);
    g_ptr_array_unref(plan->changes);
    g_ptr_array_unref(plan->actions);
    mca_steps_free(plan->steps);
    g_clear_pointer(&plan->os, mca_os_spec_free);
    mca_tree_free(plan->result);
    mca_node_policy_unref(plan->policy);
    g_free(plan->boot_cause);
    g_free(plan->current_name);
    g_free(plan->current_image);
    g_free(plan);
}

static gboolean
has_change_up_to(const McaPlan *plan, McaKind last)
{
    MCA_FOREACH (const McaChange, change, plan->changes)
        if (change->kind <= last)
            return TRUE;
    return FALSE;
}

gboolean
mca_plan_changes_os(const McaPlan *plan)
{
    return has_change_up_to(plan, MCA_KIND_KERNEL_ARGUMENTS);
}

gboolean
mca_plan_changes_image(const McaPlan *plan)
{
    return has_change_up_to(plan, MCA_KIND_EXTENSION);
}

gboolean
mca_plan_is_empty(const McaPlan *plan)
{
    return plan->changes->len + plan->steps->paths->len + plan->steps->passwords->len == 0;
}
