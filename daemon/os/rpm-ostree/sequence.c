#include "daemon/os/rpm-ostree/sequence.h"

#include "common/collections.h"
#include "daemon/os/rpm-ostree/command.h"
#include "policy/rpm/calls.h"

#include <string.h>

#define NOTE "staging"

typedef struct {
    const McaRpmSequence *sequence;
    const McaRpmCall *call;
} Attempt;

static char *
fingerprint(OstreeDeployment *deployment)
{
    g_autoptr(McaRpmRequests) requests =
        mca_rpm_requests_from_origin(ostree_deployment_get_origin(deployment));
    return mca_rpm_requests_fingerprint(requests);
}

/* A call would build on whatever comes first, and replace it. */
static gboolean
check_nothing_pending(const McaDeployments *deployments, GError **error)
{
    OstreeDeployment *first =
        deployments->staged != NULL ? deployments->staged : deployments->finalized->pdata[0];
    return ostree_deployment_equal(first, deployments->booted) ||
           mca_fail(error, MCA_ERROR_STAGING_FAILED,
                    "someone else has %s a deployment of commit %.12s; reboot into it, or remove it with "
                    "`rpm-ostree cleanup -p`",
                    deployments->staged != NULL ? "staged" : "set the next boot to",
                    ostree_deployment_get_csum(first));
}

static gboolean
has_staged(const McaDeployments *deployments, const char *expected)
{
    g_autofree char *found = deployments->staged != NULL ? fingerprint(deployments->staged) : NULL;
    return found != NULL && strstr(expected, found) != NULL;
}

McaDeployments *
mca_rpm_sequence_lock(const McaRpmSequence *sequence, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(sequence->os, error);
    if (deployments == NULL)
        return NULL;
    if (sequence->staged == NULL)
        return check_nothing_pending(deployments, error) ? g_steal_pointer(&deployments) : NULL;
    if (has_staged(deployments, sequence->staged) && deployments->staging->is_locked(deployments->staged))
        return g_steal_pointer(&deployments);
    return mca_null(mca_fail(error, MCA_ERROR_STAGING_FAILED,
                             "another program has changed the deployment that was being staged; let no other "
                             "stage during an update, and see `rpm-ostree status` for what is left"));
}

/* The transaction that we waited for may have staged something. */
static gboolean
prepare_attempt(gpointer data, GError **error)
{
    const Attempt *attempt = data;
    g_autoptr(McaDeployments) deployments = mca_rpm_sequence_lock(attempt->sequence, error);
    g_autofree char *note = g_strjoin("\n", attempt->call->outcome, attempt->sequence->staged, NULL);
    return deployments != NULL && mca_rpm_site_write(attempt->sequence->site, NOTE, note, error);
}

/* Half of an update must never be left for a reboot to start. */
static gboolean
insist_on_lock(const McaRpmSequence *sequence, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_libostree_lock(sequence->os, error);
    if (deployments == NULL)
        return FALSE;
    if (!has_staged(deployments, sequence->staged) || deployments->staging->is_locked(deployments->staged))
        return TRUE;
    return deployments->staging->unstage(deployments->sysroot, deployments->staged, error) &&
           mca_fail(
               error, MCA_ERROR_STAGING_FAILED,
               "rpm-ostree did not keep the deployment locked; build mcagent against the libostree of this "
               "host");
}

gboolean
mca_rpm_sequence_run(McaRpmSequence *sequence, const GPtrArray *calls, GError **error)
{
    const char *root = ((McaLibostree *)sequence->os)->root;
    MCA_FOREACH (const McaRpmCall, call, calls) {
        if (!mca_rpm_ostree_transact(root, (const char *const *)call->arguments, prepare_attempt,
                                     &(Attempt){sequence, call}, error))
            return FALSE;
        mca_string_set(&sequence->staged, call->outcome);
        if (!insist_on_lock(sequence, error))
            return FALSE;
    }
    return TRUE;
}

void
mca_rpm_sequence_clear(McaRpmSequence *sequence)
{
    g_clear_pointer(&sequence->staged, g_free);
}

gboolean
mca_rpm_sequence_sweep(McaOs *os, const McaRpmSite *site, GError **error)
{
    g_autofree char *note = mca_rpm_site_read(site, NOTE);
    if (note == NULL)
        return TRUE;

    g_autoptr(McaDeployments) deployments = mca_libostree_lock(os, error);
    if (deployments == NULL)
        return FALSE;
    const McaStaging *staging = deployments->staging;
    OstreeDeployment *staged = deployments->staged;
    gboolean half_made =
        has_staged(deployments, note) && staging->is_locked(staged) && !mca_origin_is_ours(staged);
    /* Adopting it makes its lock go with it. */
    if (half_made &&
        (!staging->adopt(deployments->sysroot, staged, ostree_deployment_get_origin(staged), error) ||
         !staging->unstage(deployments->sysroot, staged, error) ||
         !mca_deployments_reload(deployments, error)))
        return FALSE;
    return mca_rpm_site_remove(site, NOTE, error);
}
