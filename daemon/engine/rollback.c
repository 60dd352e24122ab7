/* `mcagent rollback`: an ordinary update to what the last one left, which holds the target that it leaves. */
#include "common/collections.h"
#include "common/paths.h"
#include "daemon/engine/pass.h"
#include "daemon/engine/planning.h"
#include "daemon/engine/tags.h"
#include "daemon/host/state-dir.h"
#include "policy/plan/installed.h"

#define SKIP_DRAIN "no-drain\n"

gboolean
mca_engine_ask_for_rollback(McaHost *host, gboolean skip_drain, GError **error)
{
    g_autoptr(GBytes) mark = g_bytes_new_static(SKIP_DRAIN, skip_drain ? strlen(SKIP_DRAIN) : 0);
    return mca_state_dir_write(host->disk, MCA_FILE_ROLLBACK, mark, 0644, error);
}

static McaConfig *
parse(GBytes *bytes, const char *file)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaConfig) config = bytes != NULL ? mca_config_parse(bytes, file, findings) : NULL;
    return config != NULL && !config->faulty ? g_steal_pointer(&config) : NULL;
}

/* Until the last update's chores are done, the copies are one step behind. */
static McaConfig *
find_config(McaHost *host, const char *name)
{
    static const char *const files[] = {MCA_FILE_PREVIOUS, MCA_FILE_VERIFIED};

    if (name == NULL) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(MCA_NO_CONFIG, strlen(MCA_NO_CONFIG));
        return parse(bytes, "no config");
    }
    for (gsize i = 0; i < G_N_ELEMENTS(files); i++) {
        g_autoptr(GBytes) bytes = NULL;
        g_autoptr(McaConfig) config =
            mca_state_dir_read(host->disk, files[i], &bytes, NULL) ? parse(bytes, files[i]) : NULL;
        if (config != NULL && g_str_equal(config->name, name))
            return g_steal_pointer(&config);
    }
    return NULL;
}

static McaOsSpec *
describe_os(const McaMilestone *milestone)
{
    McaOsSpec *os = mca_os_spec_new();
    os->image = g_strdup(milestone->identity.image);
    os->image_digest = g_strdup(milestone->image_digest);
    os->extensions_image = g_strdup(milestone->extensions_image);
    os->extensions_digest = g_strdup(milestone->extensions_digest);
    os->stream = g_strdup(milestone->identity.stream);
    os->deployment = g_strdup(milestone->deployment);
    return os;
}

McaRequest *
mca_request_new_rollback(McaHost *host, const McaState *state)
{
    const McaMilestone *previous = state->previous;
    McaRequest *request = mca_request_new();
    McaConfig *config = previous != NULL ? find_config(host, previous->identity.config) : NULL;

    if (config == NULL) {
        mca_findings_refuse(request->findings, MCA_ERROR_ROLLBACK_UNAVAILABLE,
                            "%s; put the config that you want in the source",
                            previous == NULL
                                ? "the host has no record of an update, so there is none to take back"
                                : MCA_STATE_DIR "/" MCA_FILE_PREVIOUS " is missing or damaged");
        return request;
    }

    mca_request_take_config(request, config, previous->identity.layered_image);
    request->target->way_back = describe_os(previous);
    mca_request_recall_policy(request, host);
    mca_tags_recall(state, request->target);
    return request;
}

static McaInode *
read_current_config(McaHost *host, GError **error)
{
    McaTree *tree = &host->disk->tree;
    return mca_tree_follow(tree, mca_installed_locate_current(tree), MCA_LOOKUP_CONTENTS, error);
}

/* As the source would ask for it. */
static char *
get_current_key(McaPass *pass)
{
    g_autoptr(McaInode) file = read_current_config(pass->host, NULL);
    McaConfig *config = file != NULL ? parse(file->contents, MCA_CURRENT_CONFIG) : NULL;
    if (config == NULL)
        return g_strdup("unknown");

    g_autoptr(McaTarget) target = mca_target_new(config, pass->state->current.layered_image);
    g_autoptr(McaOsStatus) os = NULL;
    if (mca_pass_query_os(pass, &os, NULL) && os != NULL)
        mca_tags_pin(target, mca_planning_get_effective(os, pass->state->live_deployment)->spec);
    return mca_planning_get_target_key(target);
}

/* The mark goes only once the state has taken its place. */
static void
take_mark(McaPass *pass, GBytes *mark)
{
    McaState *state = pass->state;
    g_autoptr(GError) error = NULL;

    if (state->phase < MCA_PHASE_COMMIT) {
        if (state->rollback_from == NULL)
            state->rollback_from = get_current_key(pass);
        state->skip_drain = g_bytes_get_size(mark) > 0;
        state->drain &= !state->skip_drain;
        if (!mca_pass_enter(pass, MAX(state->phase, MCA_PHASE_PLAN)))
            return;
    } else if (state->phase != MCA_PHASE_REVERT && state->rollback_from == NULL) {
        mca_fail(&error, MCA_ERROR_TARGET_HELD, "`mcagent rollback` took %s back", state->desired.config);
        mca_pass_go_back(pass, error, MCA_HOLD_TARGET);
    }
    mca_state_dir_remove(pass->host->disk, MCA_FILE_ROLLBACK, NULL);
}

void
mca_pass_take_rollback(McaPass *pass)
{
    g_autoptr(GBytes) mark = NULL;
    if (pass->options.occasion != MCA_OCCASION_UPDATE)
        return;
    if (mca_state_dir_read(pass->host->disk, MCA_FILE_ROLLBACK, &mark, NULL) && mark != NULL)
        take_mark(pass, mark);

    /* A drain that has timed out ends a rollback like any other update. */
    if (pass->state->rollback_from == NULL || pass->rollback != NULL ||
        (pass->request != NULL && mca_findings_have(pass->request->findings, MCA_ERROR_DRAIN_FAILED)))
        return;
    pass->deferred = pass->request;
    pass->rollback = mca_request_new_rollback(pass->host, pass->state);
    mca_pass_set_request(pass, pass->rollback);
}

static void
remember_tag(McaState *state, const char *image, const char *digest)
{
    if (image != NULL && digest != NULL)
        g_hash_table_insert(state->tags, g_strdup(image), g_strdup(digest));
}

void
mca_pass_hold_what_is_left(McaPass *pass)
{
    McaState *state = pass->state;
    const McaMilestone *left = state->leaving;

    if (state->held_key == NULL)
        mca_pass_hold(pass, state->rollback_from, NULL, "`mcagent rollback`");
    else
        mca_string_set(&state->left_key, state->rollback_from);

    /* The source's tags still lead to what was left. With the old pins it would seem to want the old OS. */
    if (left != NULL) {
        remember_tag(state, left->identity.image, left->image_digest);
        remember_tag(state, left->extensions_image, left->extensions_digest);
    }
}

/* Makes verified.json the config that the host has, and sets *@name to its name, or leaves that NULL if there
 * is none. The host's own record goes first, since another daemon or Ignition may have applied it; but it may
 * be damaged. */
static gboolean
keep_current_config(McaHost *host, const McaPlan *plan, char **name, GError **error)
{
    g_autoptr(McaInode) current = read_current_config(host, error);
    g_autoptr(GBytes) kept = NULL;
    if (current == NULL || !mca_state_dir_read(host->disk, MCA_FILE_VERIFIED, &kept, error))
        return FALSE;

    if (plan->current_name == NULL || current->contents == NULL) {
        g_autoptr(McaConfig) config = parse(kept, MCA_FILE_VERIFIED);
        *name = g_strdup(config != NULL ? config->name : current->contents != NULL ? "unknown" : NULL);
        return TRUE;
    }
    *name = g_strdup(plan->current_name);
    return (kept != NULL && g_bytes_equal(kept, current->contents)) ||
           mca_state_dir_write(host->disk, MCA_FILE_VERIFIED, current->contents, 0600, error);
}

gboolean
mca_pass_note_leaving(McaPass *pass, const McaPlan *plan, GError **error)
{
    McaState *state = pass->state;
    g_autoptr(McaOsStatus) os = NULL;
    g_autofree char *name = NULL;

    g_clear_pointer(&state->leaving, mca_milestone_free);
    if (plan->is_current && !mca_plan_changes_image(plan))
        return TRUE;
    if (!keep_current_config(pass->host, plan, &name, error) || !mca_pass_query_os(pass, &os, error))
        return FALSE;
    if (plan->current_name == NULL && g_strcmp0(name, state->desired.config) == 0 &&
        !mca_plan_changes_image(plan))
        return TRUE;

    state->leaving = g_new0(McaMilestone, 1);
    mca_identity_set(&state->leaving->identity, &state->current);
    mca_string_set(&state->leaving->identity.config, name);
    if (os == NULL)
        return TRUE;

    /* The live deployment, if there was one, has just made way for the update's. */
    const McaDeployment *running = mca_planning_get_effective(os, state->live_deployment);
    state->leaving->extensions_image = g_strdup(running->spec->extensions_image);
    state->leaving->extensions_digest = g_strdup(running->spec->extensions_digest);
    if (g_strcmp0(running->spec->image, state->current.image) == 0) {
        state->leaving->image_digest = g_strdup(running->spec->image_digest);
        state->leaving->deployment = g_strdup(running->id);
    }
    return TRUE;
}
