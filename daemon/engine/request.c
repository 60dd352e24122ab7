/* What a source says, as a value. */
#include "daemon/engine/engine.h"

McaRequest *
mca_request_new(void)
{
    McaRequest *request = g_new0(McaRequest, 1);
    request->findings = mca_findings_new();
    return request;
}

void
mca_request_take_config(McaRequest *request, McaConfig *config, const char *layered_image)
{
    if (config != NULL)
        *(config->faulty ? &request->sound_part : &request->target) = mca_target_new(config, layered_image);
}

void
mca_request_free(McaRequest *request)
{
    g_clear_pointer(&request->sound_part, mca_target_free);
    g_clear_pointer(&request->target, mca_target_free);
    mca_findings_free(request->findings);
    g_clear_pointer(&request->pins, g_ptr_array_unref);
    g_free(request->name);
    g_free(request->revision);
    g_free(request->awaited);
    g_free(request);
}

static void
set_policy(McaTarget *target, McaNodePolicy *policy)
{
    if (target == NULL)
        return;
    mca_node_policy_unref(target->policy);
    target->policy = mca_node_policy_ref(policy);
}

void
mca_request_set_policy(McaRequest *request, McaNodePolicy *policy)
{
    set_policy(request->target, policy);
    set_policy(request->sound_part, policy);
}
