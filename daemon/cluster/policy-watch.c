#include "daemon/cluster/policy-watch.h"

#include "daemon/kube/mirror.h"
#include "policy/disruption/node-policy.h"

#define PATIENCE_S 120

struct McaPolicyWatch {
    McaPolicyWatchFunc changed;
    gpointer data;
    McaMirror *mirror;
    json_t *answer;
    guint timer; /* while there is a doubt that is not overdue */
    gboolean overdue;
};

static void on_news(gpointer data);

static gboolean
on_overdue(gpointer data)
{
    McaPolicyWatch *watch = data;
    watch->timer = 0;
    watch->overdue = TRUE;
    on_news(watch);
    return G_SOURCE_REMOVE;
}

/* Once there has been a list, its policy stands while the server is away. */
static char *
describe_doubt(const McaPolicyWatch *watch, gboolean behind)
{
    const GError *error = mca_mirror_get_error(watch->mirror);

    if (!mca_mirror_is_synced(watch->mirror)) {
        g_autofree char *cause = g_utf8_make_valid(error->message, -1);
        return g_strconcat("MachineConfiguration " MCA_POLICY_NAME " cannot be read: ", cause, NULL);
    }
    return g_strdup(behind ? "status.observedGeneration of MachineConfiguration " MCA_POLICY_NAME
                             " is behind its last edit; see the machine-config operator's log"
                           : NULL);
}

static void
on_news(gpointer data)
{
    McaPolicyWatch *watch = data;
    if (!mca_mirror_is_synced(watch->mirror) && mca_mirror_get_error(watch->mirror) == NULL)
        return;

    const json_t *object = mca_mirror_get(watch->mirror, MCA_POLICY_NAME);
    gboolean behind = FALSE;
    json_t *accepted = object != NULL ? mca_node_policy_get_accepted(object, &behind) : NULL;
    g_autofree char *doubt = describe_doubt(watch, behind);

    if (doubt == NULL) {
        g_clear_handle_id(&watch->timer, g_source_remove);
        watch->overdue = FALSE;
    } else if (watch->timer == 0 && !watch->overdue) {
        watch->timer = g_timeout_add_seconds(PATIENCE_S, on_overdue, watch);
    }

    g_autoptr(json_t) answer =
        json_pack("{s:o*, s:s*, s:b, s:b}", "accepted", accepted, "doubt", doubt, "overdue", watch->overdue,
                  "forbidden", mca_mirror_is_forbidden(watch->mirror));
    if (json_equal(answer, watch->answer))
        return;
    json_decref(watch->answer);
    watch->answer = g_steal_pointer(&answer);
    watch->changed(watch->data);
}

McaPolicyWatch *
mca_policy_watch_new(McaApi *api, McaPolicyWatchFunc changed, gpointer data)
{
    McaPolicyWatch *watch = g_new(McaPolicyWatch, 1);
    const McaMirrorSpec spec = {
        .what = "the node disruption policy",
        .path = "/apis/operator.openshift.io/v1/machineconfigurations",
        .name = MCA_POLICY_NAME,
        .optional = TRUE,
        .wary = TRUE,
        .changed = on_news,
        .data = watch,
    };

    *watch = (McaPolicyWatch){changed, data, mca_mirror_new(api, &spec)};
    return watch;
}

void
mca_policy_watch_free(McaPolicyWatch *watch)
{
    g_clear_handle_id(&watch->timer, g_source_remove);
    mca_mirror_free(watch->mirror);
    json_decref(watch->answer);
    g_free(watch);
}

json_t *
mca_policy_watch_get(const McaPolicyWatch *watch)
{
    return watch->answer;
}
