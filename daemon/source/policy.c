#include "daemon/source/policy.h"

#include "common/collections.h"

void
mca_request_read_policy(McaRequest *request, const McaManifests *manifests)
{
    const McaReading reading = {manifests->places, request->findings};
    json_t *object = mca_manifests_get_cluster(manifests, MCA_OBJECT_MACHINE_CONFIGURATION, &reading);
    g_autoptr(McaNodePolicy) policy = mca_node_policy_read(object, &reading);

    mca_request_set_policy(request, policy);
    if (request->target != NULL && !mca_findings_ok(request->findings))
        request->sound_part = g_steal_pointer(&request->target);
}

void
mca_request_read_cluster_policy(McaRequest *request, const json_t *answer)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    const json_t *accepted = mca_json_get(answer, "accepted");
    g_autoptr(GBytes) bytes = accepted != NULL ? mca_json_dump(accepted, JSON_COMPACT) : NULL;
    g_autoptr(McaNodePolicy) policy =
        bytes != NULL ? mca_node_policy_parse(bytes, "MachineConfiguration " MCA_POLICY_NAME, findings)
                      : mca_node_policy_new();

    policy->doubt = g_strdup(mca_json_get_string(answer, "doubt"));
    policy->overdue = json_is_true(mca_json_get(answer, "overdue"));
    if (!mca_findings_ok(findings) && policy->doubt == NULL) {
        policy->doubt =
            g_strconcat("the policy is faulty: ", ((GError *)findings->problems->pdata[0])->message, NULL);
        policy->overdue = TRUE;
    }
    if (json_is_true(mca_json_get(answer, "forbidden")))
        mca_findings_warn(request->findings,
                          "the default node disruption policy applies, since the agent may not read "
                          "MachineConfiguration " MCA_POLICY_NAME "; apply policy/cluster/rbac.yaml");
    MCA_FOREACH (const char, warning, findings->warnings)
        mca_findings_warn(request->findings, "%s", warning);
    mca_request_set_policy(request, policy);
}
