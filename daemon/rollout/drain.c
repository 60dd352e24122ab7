#include "daemon/rollout/drain.h"

#include "common/limits.h"
#include "common/text.h"
#include "daemon/rollout/cordon.h"
#include "daemon/rollout/evictor.h"

#define TO_BE_CORDONED "the Node to be cordoned"
#define TO_BE_UNCORDONED "the Node to be uncordoned"

struct McaDrain {
    McaApi *api;
    char *node_name;
    McaDrainFunc changed;
    gpointer data;

    gboolean told; /* what is wanted */
    gboolean wanted;
    McaCordon *cordon;
    McaEvictor *evictor; /* only while the Node is known to be cordoned, or the pods would come back */
    char *obstacle;
};

static char *
find_obstacle(const McaDrain *drain)
{
    const char *trouble = mca_cordon_get_trouble(drain->cordon);

    if (drain->evictor != NULL)
        return g_strdup(mca_evictor_get_obstacle(drain->evictor));
    if (mca_cordon_is_settled(drain->cordon))
        return NULL;
    return g_strjoin(": ", drain->wanted ? TO_BE_CORDONED : TO_BE_UNCORDONED, trouble, NULL);
}

/* Returns whether it is news. */
static gboolean
note_obstacle(McaDrain *drain)
{
    g_autofree char *before = drain->obstacle;
    g_autofree char *found = find_obstacle(drain);

    drain->obstacle = found != NULL ? mca_text_abridge(found, MCA_MAX_MESSAGE_BYTES) : NULL;
    return g_strcmp0(before, drain->obstacle) != 0;
}

static void
on_change(gpointer data)
{
    McaDrain *drain = data;

    if (!drain->wanted || !mca_cordon_is_settled(drain->cordon))
        g_clear_pointer(&drain->evictor, mca_evictor_free);
    else if (drain->evictor == NULL)
        drain->evictor = mca_evictor_new(drain->api, drain->node_name, on_change, drain);
    if (drain->evictor != NULL)
        mca_evictor_set_kubelet_down(drain->evictor, mca_cordon_sees_kubelet_down(drain->cordon));
    if (note_obstacle(drain))
        drain->changed(drain->data);
}

McaDrain *
mca_drain_new(McaApi *api, const char *node_name, McaDrainFunc changed, gpointer data)
{
    McaDrain *drain = g_new(McaDrain, 1);

    *drain = (McaDrain){api, g_strdup(node_name), changed, data,
                        .cordon = mca_cordon_new(api, node_name, on_change, drain)};
    return drain;
}

void
mca_drain_free(McaDrain *drain)
{
    g_clear_pointer(&drain->evictor, mca_evictor_free);
    mca_cordon_free(drain->cordon);
    g_free(drain->obstacle);
    g_free(drain->node_name);
    g_free(drain);
}

void
mca_drain_want(McaDrain *drain, gboolean drained)
{
    if (drain->told && drain->wanted == !!drained)
        return;

    drain->told = TRUE;
    drain->wanted = !!drained;
    g_clear_pointer(&drain->evictor, mca_evictor_free);
    mca_cordon_want(drain->cordon, drain->wanted);
    g_free(drain->obstacle);
    drain->obstacle = g_strdup(drained ? TO_BE_CORDONED : TO_BE_UNCORDONED);
}

gboolean
mca_drain_is_drained(const McaDrain *drain)
{
    return drain->wanted && drain->obstacle == NULL;
}

gboolean
mca_drain_is_given_back(const McaDrain *drain)
{
    return drain->told && !drain->wanted && drain->obstacle == NULL;
}

const char *
mca_drain_get_obstacle(const McaDrain *drain)
{
    return drain->obstacle;
}
