#include "daemon/engine/survival.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/engine/pass.h"
#include "daemon/settings.h"
#include "policy/unit-search.h"

static void
check_settings(McaPlan *plan)
{
    gboolean touched = FALSE;
    MCA_FOREACH (const McaStep, step, plan->steps->paths)
        touched |= mca_path_is_within(step->path, MCA_SETTINGS_DIR);
    if (!touched)
        return;

    g_autoptr(McaFindings) findings = mca_findings_new();
    mca_settings_free(mca_settings_load(plan->result, findings));
    MCA_FOREACH (const GError, problem, findings->problems)
        mca_findings_refuse(plan->findings, MCA_ERROR_INVALID_SETTINGS,
                            "the config would break the agent's own %s", problem->message);
}

static gboolean
has_program(McaTree *tree, const char *path)
{
    g_autoptr(McaInode) program = mca_tree_follow(tree, path, MCA_LOOKUP_METADATA, NULL);
    return program != NULL && program->type == MCA_INODE_FILE;
}

static gboolean
has_unit(McaTree *tree, const char *name)
{
    g_autofree char *path = mca_unit_find(tree, name);
    return path != NULL;
}

static gboolean
has_link(McaTree *tree, const char *link)
{
    for (const char *const *directory = mca_unit_directories; *directory != NULL; directory++) {
        g_autofree char *path = g_build_filename(*directory, link, NULL);
        g_autofree char *resolved = mca_tree_resolve(tree, path, MCA_RESOLVE_PARENTS, NULL);
        g_autoptr(McaInode) inode =
            resolved != NULL ? mca_tree_lookup(tree, resolved, MCA_LOOKUP_METADATA, NULL) : NULL;
        if (inode != NULL && inode->type == MCA_INODE_SYMLINK)
            return TRUE;
    }
    return FALSE;
}

void
mca_survival_check(McaHost *host, McaPlan *plan, gboolean new_deployment)
{
    static const struct {
        gboolean (*present)(McaTree *tree, const char *name);
        const char *name;
    } parts[] = {
        {has_program, MCA_BINDIR "/mcagent"},
        {has_unit, "mcagent.service"},
        {has_unit, MCA_COMMIT_UNIT},
        {has_unit, "mcagent-repair.service"},
        {has_link, "multi-user.target.wants/mcagent.service"},
        {has_link, "sysinit.target.wants/mcagent-repair.service"},
    };

    check_settings(plan);
    if (host->root != NULL || plan->changes->len == 0)
        return;

    /* An admin who runs only --once need not have the service enabled. */
    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++) {
        gboolean needed = (new_deployment && parts[i].present != has_link) ||
                          parts[i].present(&host->disk->tree, parts[i].name);
        if (needed && !parts[i].present(plan->result, parts[i].name))
            mca_findings_refuse(plan->findings, MCA_ERROR_AGENT_MISSING,
                                "%s would be missing or masked, so nothing could verify the update; have the "
                                "image install and enable mcagent, and the config leave its units alone",
                                parts[i].name);
    }
}
