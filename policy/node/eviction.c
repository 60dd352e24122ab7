#include "policy/node/eviction.h"

#define CRITICAL_PRIORITY 2000000000 /* that of system-cluster-critical */
/* One may have been scheduled just before the cordon. After that, its controller ignores cordons. */
#define MAX_COMEBACKS 1
#define DOWN_KUBELET_PATIENCE_S 60

static gint64
get_write_off_time(const McaPod *pod, gboolean kubelet_down)
{
    /* Only the kubelet confirms that a pod has stopped, and the update may be what mends the kubelet. */
    return kubelet_down && pod->grace_ends != 0 ? pod->grace_ends + DOWN_KUBELET_PATIENCE_S : G_MAXINT64;
}

static McaPodFate
decide_alone(const McaPod *pod, gboolean kubelet_down, gint64 now)
{
    if (pod->mirror || pod->daemon_set || pod->finished || now >= get_write_off_time(pod, kubelet_down))
        return MCA_POD_STAYS;
    if (pod->grace_ends != 0)
        return MCA_POD_LEAVING;
    return pod->comebacks > MAX_COMEBACKS ? MCA_POD_STAYS : MCA_POD_GOES;
}

gint64
mca_eviction_decide(const McaPod *pods, McaPodFate *fates, guint count, gboolean kubelet_down, gint64 now)
{
    gboolean ordinary_left = FALSE;
    gint64 next = G_MAXINT64;

    for (guint i = 0; i < count; i++) {
        fates[i] = decide_alone(&pods[i], kubelet_down, now);
        ordinary_left |= fates[i] != MCA_POD_STAYS && pods[i].priority < CRITICAL_PRIORITY;
        if (fates[i] == MCA_POD_LEAVING)
            next = MIN(next, get_write_off_time(&pods[i], kubelet_down));
    }

    /* The others may need DNS or storage in order to stop. */
    for (guint i = 0; ordinary_left && i < count; i++)
        if (fates[i] == MCA_POD_GOES && pods[i].priority >= CRITICAL_PRIORITY)
            fates[i] = MCA_POD_DEFERRED;
    return next != G_MAXINT64 ? next : 0;
}

McaCordonStep
mca_eviction_decide_cordon(const McaCordonFacts *facts, gboolean wanted)
{
    if (wanted)
        return facts->cordoned ? MCA_CORDON_KEEP : MCA_CORDON_SET;
    if (!facts->marked)
        return MCA_CORDON_KEEP;
    return facts->cordoned && !facts->claimed ? MCA_CORDON_LIFT : MCA_CORDON_DISOWN;
}
