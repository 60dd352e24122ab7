#include "daemon/rollout/pod-json.h"

#include "common/error.h"
#include "common/text.h"

#define MAX_CAUSE_BYTES 400

static const json_t *
find_controller(const json_t *object)
{
    size_t i;
    json_t *owner;

    json_array_foreach (mca_json_get(object, "metadata.ownerReferences"), i, owner)
        if (json_is_true(mca_json_get(owner, "controller")))
            return owner;
    return NULL;
}

static McaPod
read_facts(const json_t *object, const json_t *controller)
{
    const char *phase = mca_json_get_string(object, "status.phase");
    const char *deletion = mca_json_get_string(object, "metadata.deletionTimestamp");
    g_autoptr(GDateTime) grace_ends = deletion != NULL ? g_date_time_new_from_iso8601(deletion, NULL) : NULL;

    return (McaPod){
        .mirror = json_object_get(mca_json_get(object, "metadata.annotations"),
                                  "kubernetes.io/config.mirror") != NULL,
        .daemon_set = g_strcmp0(mca_json_get_string(controller, "kind"), "DaemonSet") == 0,
        .finished = g_strcmp0(phase, "Succeeded") == 0 || g_strcmp0(phase, "Failed") == 0,
        .priority = json_integer_value(mca_json_get(object, "spec.priority")),
        .grace_ends = grace_ends != NULL ? g_date_time_to_unix(grace_ends) : 0,
    };
}

McaListedPod *
mca_listed_pod_from_json(const json_t *object)
{
    const char *namespace_name = mca_json_get_string(object, "metadata.namespace");
    const char *name = mca_json_get_string(object, "metadata.name");
    const char *uid = mca_json_get_string(object, "metadata.uid");
    const json_t *controller = find_controller(object);
    if (namespace_name == NULL || name == NULL || uid == NULL)
        return NULL;

    McaListedPod *pod = g_new(McaListedPod, 1);
    *pod = (McaListedPod){g_strdup(namespace_name), g_strdup(name), g_strdup(uid),
                          g_strdup(mca_json_get_string(controller, "uid")), read_facts(object, controller)};
    return pod;
}

void
mca_listed_pod_free(McaListedPod *pod)
{
    g_free(pod->namespace_name);
    g_free(pod->name);
    g_free(pod->uid);
    g_free(pod->controller_uid);
    g_free(pod);
}

McaApiRequest *
mca_listed_pod_evict(const McaListedPod *pod, McaApi *api, McaResponseFunc done, gpointer data)
{
    g_autofree char *pods = mca_api_locate("/api/v1/namespaces", pod->namespace_name, "/pods");
    g_autofree char *path = mca_api_locate(pods, pod->name, "/eviction");
    /* With no grace period here, the pod has its own. */
    g_autoptr(json_t) body = json_pack("{s:s, s:s, s:{s:s, s:s}, s:{s:{s:s}}}", "apiVersion", "policy/v1",
                                       "kind", "Eviction", "metadata", "namespace", pod->namespace_name,
                                       "name", pod->name, "deleteOptions", "preconditions", "uid", pod->uid);

    return mca_api_send(api, &(McaApiCall){"POST", path, body}, done, data);
}

GError *
mca_listed_pod_read_refusal(const McaResponse *response)
{
    const json_t *cause = json_array_get(mca_json_get(response->refusal, "details.causes"), 0);
    const char *message = mca_json_get_string(cause, "message");
    g_autofree char *safe =
        mca_text_abridge(message != NULL ? message : response->error->message, MAX_CAUSE_BYTES);

    return g_error_new_literal(MCA_ERROR, MCA_ERROR_DRAIN_FAILED, safe);
}
