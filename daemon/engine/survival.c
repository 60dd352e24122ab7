#include "daemon/engine/survival.h"

#include "common/collections.h"
#include "common/paths.h"
#include "daemon/settings.h"
#include "policy/startup/agent-start.h"

#include <sys/utsname.h>

static void
check_settings(McaPlan *plan)
{
    gboolean touched = FALSE;
    MCA_FOREACH (const McaStep, step, plan->steps->paths)
        touched |= mca_path_is_within(step->path, MCA_SETTINGS_DIR);
    if (!touched)
        return;

    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(McaSettings) settings = mca_settings_load(plan->result, findings);
    g_autoptr(McaInode) rpm_ostree =
        mca_tree_follow(plan->result, "/usr/bin/rpm-ostree", MCA_LOOKUP_METADATA, NULL);
    if (settings->backend == MCA_BACKEND_RPM_OSTREE && rpm_ostree != NULL &&
        rpm_ostree->type != MCA_INODE_FILE)
        mca_findings_refuse(findings, MCA_ERROR_INVALID_SETTINGS,
                            "os-backend: the host has no rpm-ostree; choose auto");
    MCA_FOREACH (const GError, problem, findings->problems)
        mca_findings_refuse(plan->findings, MCA_ERROR_INVALID_SETTINGS,
                            "the config would break the agent's own %s", problem->message);
}

void
mca_survival_check(McaHost *host, McaPlan *plan, gboolean new_deployment)
{
    check_settings(plan);
    if (host->root != NULL || plan->changes->len == 0)
        return;

    struct utsname system;
    uname(&system);
    mca_agent_start_check(&host->disk->tree, plan->result, new_deployment, system.machine, plan->findings);
}
