#include "daemon/os/rpm-ostree/stage.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "daemon/os/compose.h"
#include "daemon/os/idle.h"
#include "daemon/os/rpm-ostree/auth-file.h"
#include "daemon/os/rpm-ostree/boot-loader.h"
#include "daemon/os/rpm-ostree/command.h"
#include "daemon/os/rpm-ostree/drop-in.h"
#include "daemon/os/rpm-ostree/links.h"
#include "daemon/os/rpm-ostree/order.h"
#include "daemon/os/rpm-ostree/record.h"
#include "daemon/os/rpm-ostree/repo-file.h"
#include "daemon/os/rpm-ostree/sequence.h"
#include "daemon/registry/lookup.h"
#include "policy/os/nic-names.h"
#include "policy/rpm/calls.h"
#include "policy/rpm/release.h"

/* Each step fails either with @error set, or with the problems in the order's findings. */
typedef struct {
    const char *root;
    McaRpmSite *site;
    McaStore *store;
    McaRpmOrder *order;
    McaRpmSequence sequence;
    char *manifest_digest; /* of the booted image; then of the one to deploy */
    char *reference;       /* to rebase to, or NULL */
    char *release;         /* of the new deployment; until the rebase, a guess */
    McaRpmLayers *wanted;
    GPtrArray *pins; /* McaNicPin */
} Job;

static void
job_clear(Job *job)
{
    mca_rpm_sequence_clear(&job->sequence);
    g_clear_pointer(&job->order, mca_rpm_order_free);
    g_clear_pointer(&job->store, mca_store_unref);
    g_clear_pointer(&job->site, mca_rpm_site_free);
    g_free(job->manifest_digest);
    g_free(job->reference);
    g_free(job->release);
    g_clear_pointer(&job->wanted, mca_rpm_layers_free);
    g_clear_pointer(&job->pins, g_ptr_array_unref);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Job, job_clear)

gboolean
mca_rpm_stage_sweep(McaOs *os, GError **error)
{
    /* The loans go first, since a transaction that outlived us may hold the lock for long. */
    const char *root = ((McaLibostree *)os)->root;
    g_autoptr(McaRpmSite) site = mca_rpm_site_open(root, error);
    if (site == NULL || !mca_repo_file_reclaim(site, error) || !mca_auth_file_reclaim(site, error) ||
        !mca_drop_in_reclaim(site, root, error))
        return FALSE;
    return mca_rpm_sequence_sweep(os, site, error);
}

static gboolean
begin(Job *job, McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    job->root = ((McaLibostree *)os)->root;
    job->site = mca_rpm_site_open(job->root, error);
    job->sequence = (McaRpmSequence){.os = os, .site = job->site};
    if (job->site == NULL || !mca_rpm_stage_sweep(os, error) || !mca_libostree_unstage(os, error))
        return FALSE;

    g_autoptr(McaDeployments) deployments = mca_rpm_sequence_lock(&job->sequence, error);
    if (deployments == NULL)
        return FALSE;
    job->store = mca_store_new(ostree_sysroot_repo(deployments->sysroot));
    job->order = mca_rpm_order_new(os, deployments, spec, host, findings, error);
    return job->order != NULL;
}

/* Only rpm-ostree knows whether another driver is active, and says so when we register. */
static gboolean
become_driver(const Job *job, const McaRpmStatus *status, GError **error)
{
    g_autoptr(GError) cause = NULL;
    if (g_strcmp0(status->driver, MCA_RPM_DRIVER_NAME) == 0 ||
        mca_rpm_ostree_register(job->root, FALSE, &cause))
        return TRUE;
    if (cause->code != MCA_ERROR_STAGING_FAILED) {
        g_propagate_error(error, g_steal_pointer(&cause));
        return FALSE;
    }
    /* A process outside any unit cannot be a driver. */
    mca_findings_warn(job->order->findings, "mcagent is not registered as the update driver: %s",
                      cause->message);
    return TRUE;
}

static gboolean
meet_daemon(Job *job, GError **error)
{
    g_autoptr(McaRpmStatus) status = mca_rpm_ostree_status(job->root, error);
    if (status == NULL)
        return FALSE;
    /* Nothing is pending, so the first is the booted one. */
    const McaRpmDeployment *booted = status->deployments->pdata[0];
    job->manifest_digest = g_strdup(booted->manifest_digest);
    g_autofree char *theirs = mca_rpm_requests_fingerprint(booted->requests);
    g_autofree char *ours = mca_rpm_requests_fingerprint(job->order->requests);
    if (!g_str_equal(theirs, ours))
        return mca_fail(
            error, MCA_ERROR_STAGING_FAILED,
            "rpm-ostree would build on another image or other packages than the booted deployment "
            "has; see `rpm-ostree status`, and let no other program stage during an update");
    return become_driver(job, status, error);
}

/* By digest, so that rpm-ostree pulls what was checked. A host that demands signatures goes on doing so. */
static char *
make_reference(const Job *job, GError **error)
{
    const McaOsSpec *spec = job->order->spec;
    const char *present = job->order->requests->reference;
    gboolean is_signed = present != NULL && g_str_has_prefix(present, "ostree-image-signed:");
    g_autoptr(McaImageRef) ref = mca_image_ref_parse(spec->image, error);
    if (ref == NULL)
        return NULL;

    /* For a directory, rpm-ostree takes no digest. What it has pulled is checked afterwards. */
    if (mca_image_ref_is_layout(ref))
        return g_strjoin(":", is_signed ? "ostree-image-signed" : "ostree-unverified-image", "oci", ref->path,
                         ref->tag, NULL);
    if (ref->digest == NULL)
        ref->digest = g_strdup(spec->image_digest != NULL ? spec->image_digest : job->manifest_digest);
    g_clear_pointer(&ref->tag, g_free);
    g_autofree char *name = mca_image_ref_to_string(ref);
    return g_strconcat(is_signed ? "ostree-image-signed:docker://" : "ostree-unverified-registry:", name,
                       NULL);
}

static gboolean
look_up_image(Job *job, GError **error)
{
    const McaRpmOrder *order = job->order;
    McaOsSpec *spec = order->spec;
    g_autofree char *booted_digest = g_steal_pointer(&job->manifest_digest);
    if (!order->new_image)
        return TRUE;

    const char *machine = order->system.machine;
    if (!mca_registry_check_image(spec->image, spec->image_digest, order->host, machine,
                                  &job->manifest_digest, error))
        return FALSE;
    g_autoptr(McaOciConfig) config = mca_registry_inspect(spec->image, order->host, machine, error);
    if (config == NULL)
        return FALSE;
    if (spec->stream == NULL)
        spec->stream = g_strdup(config->stream);
    job->release = mca_rpm_release_of_stream(config->stream);

    /* An index and the manifest in it are one image with two digests. */
    if (g_strcmp0(booted_digest, job->manifest_digest) == 0)
        return TRUE;
    job->reference = make_reference(job, error);
    return job->reference != NULL;
}

static gboolean
choose_packages(Job *job, GError **error)
{
    g_clear_pointer(&job->wanted, mca_rpm_layers_free);
    job->wanted = mca_rpm_order_choose(job->order, job->release, error);
    return job->wanted != NULL;
}

/* Before the OS image is pulled, its label or else the repository itself must tell the release. */
static gboolean
check_ahead(Job *job, GError **error)
{
    McaRpmOrder *order = job->order;
    if (!mca_rpm_order_fetch(order, job->store, error))
        return FALSE;
    if (job->reference == NULL)
        mca_string_set(&job->release, order->booted_release);
    else if (job->release == NULL && order->packages != NULL)
        job->release = mca_rpm_supply_guess_release(order->packages);
    return choose_packages(job, error);
}

/* This is all the heavy work that we do ourselves. The rest is not idle, since the programs that it starts
 * would stay so beyond the limit, and they are killed if they are late. */
static gboolean
supply_packages(Job *job, GError **error)
{
    const McaRpmOrder *order = job->order;
    G_GNUC_UNUSED g_autoptr(McaIdle) idle = mca_idle_begin(order->os->idle_s);
    if (!check_ahead(job, error))
        return FALSE;

    gboolean has_packages = order->packages != NULL && order->packages->len > 0;
    return (!has_packages || mca_repo_file_lend(job->site, job->store, order->extensions->root, error)) &&
           mca_store_flush(job->store, error);
}

static gboolean
lend_pull_settings(const Job *job, GError **error)
{
    const McaRpmOrder *order = job->order;
    return job->reference == NULL ||
           (mca_auth_file_lend(job->site, order->host, error) &&
            mca_drop_in_lend(job->site, job->root, order->host, order->findings, error));
}

static gboolean
clear_and_rebase(Job *job, GError **error)
{
    McaRpmOrder *order = job->order;
    g_autoptr(McaRpmLayers) unwanted = order->new_source ? mca_rpm_layers_copy(order->ours)
                                                         : mca_rpm_layers_outdated(order->ours, job->wanted);
    g_autoptr(GPtrArray) calls = mca_rpm_calls_clear(order->requests, unwanted, job->reference);
    return mca_rpm_sequence_run(&job->sequence, calls, error);
}

/* Now the OS itself tells its release. */
static gboolean
check_new_image(Job *job, GError **error)
{
    if (job->reference == NULL)
        return TRUE;

    g_autoptr(McaRpmStatus) status = mca_rpm_ostree_status(job->root, error);
    if (status == NULL)
        return FALSE;
    const McaRpmDeployment *first = status->deployments->pdata[0];
    if (first->manifest_digest != NULL && !g_str_equal(first->manifest_digest, job->manifest_digest))
        return mca_fail(
            error, MCA_ERROR_IMAGE_PULL_FAILED,
            "rpm-ostree has staged %s, but %s is %s; let the image stand still while it is pulled",
            first->manifest_digest, job->order->spec->image, job->manifest_digest);

    g_autoptr(McaDeployments) deployments = mca_rpm_sequence_lock(&job->sequence, error);
    g_clear_pointer(&job->release, g_free);
    return deployments != NULL &&
           mca_rpm_record_find_release(deployments, ostree_deployment_get_csum(deployments->staged),
                                       &job->release, error) &&
           choose_packages(job, error);
}

/* What the admin has asked for already does not become ours. */
static gboolean
fill(Job *job, GError **error)
{
    g_autoptr(GHashTable) foreign_removals = mca_names_copy(job->order->requests->removals);
    mca_names_remove_all(foreign_removals, job->order->ours->removals);
    mca_names_remove_all(job->wanted->removals, foreign_removals);
    mca_names_remove_all(job->wanted->extensions, job->order->foreign);

    g_autoptr(GPtrArray) calls = mca_rpm_calls_fill(job->order->requests, job->wanted);
    return mca_rpm_sequence_run(&job->sequence, calls, error);
}

static gboolean
pin_interfaces(Job *job, GError **error)
{
    const McaRpmOrder *order = job->order;
    job->pins = g_strcmp0(job->release, order->booted_release) == 0
                    ? g_ptr_array_new()
                    : mca_nic_names_pin(order->host, (const char *const *)order->spec->kargs, error);
    if (job->pins == NULL)
        return FALSE;

    g_autoptr(GStrvBuilder) kargs = g_strv_builder_new();
    for (char **argument = order->spec->kargs; *argument != NULL; argument++)
        g_strv_builder_add(kargs, *argument);
    MCA_FOREACH (const McaNicPin, pin, job->pins)
        if (pin->argument != NULL)
            g_strv_builder_add(kargs, pin->argument);
    g_strfreev(order->spec->kargs);
    order->spec->kargs = g_strv_builder_end(kargs);
    return TRUE;
}

/* rpm-ostreed has the same libostree as we, and not every release of that minds quotes. */
static GStrv
split_as_libostree(GStrv kargs)
{
    g_autofree char *line = g_strjoinv(" ", kargs);
    g_autoptr(OstreeKernelArgs) parsed = ostree_kernel_args_from_string(line);
    return ostree_kernel_args_to_strv(parsed);
}

/* This is also the call that makes a deployment when nothing of the OS changes. */
static gboolean
set_kargs(Job *job, GError **error)
{
    const McaRpmOrder *order = job->order;
    g_auto(GStrv) present = split_as_libostree(order->booted->spec->kargs);
    g_auto(GStrv) wanted = split_as_libostree(order->spec->kargs);
    g_autoptr(GPtrArray) calls =
        mca_rpm_calls_set_kargs(order->requests, (const char *const *)present, (const char *const *)wanted,
                                job->sequence.staged == NULL);
    return mca_rpm_sequence_run(&job->sequence, calls, error);
}

static gboolean
check_kargs(const Job *job, OstreeDeployment *staged, GError **error)
{
    if (staged == NULL)
        return mca_fail(
            error, MCA_ERROR_STAGING_FAILED,
            "rpm-ostree makes no new deployment of an unchanged OS that has no kernel arguments; add "
            "one");
    g_autoptr(McaBuild) made = mca_origin_read(staged, error);
    if (made == NULL)
        return FALSE;
    g_autofree char *found = g_strjoinv(" ", made->spec->kargs);
    g_autofree char *wanted = g_strjoinv(" ", job->order->spec->kargs);
    return g_str_equal(found, wanted) ||
           mca_fail(error, MCA_ERROR_STAGING_FAILED,
                    "rpm-ostree has staged the kernel arguments \"%s\" instead of \"%s\"; write them without "
                    "quotes, and let no other program change them",
                    found, wanted);
}

static McaDeployment *
adopt(Job *job, GError **error)
{
    g_autoptr(McaDeployments) deployments = mca_rpm_sequence_lock(&job->sequence, error);
    if (deployments == NULL || !check_kargs(job, deployments->staged, error))
        return NULL;

    g_autoptr(GKeyFile) origin = mca_rpm_record_new(deployments, job->order->spec, job->wanted, error);
    if (origin == NULL)
        return NULL;
    mca_links_save(origin, job->pins);
    if (!deployments->staging->adopt(deployments->sysroot, deployments->staged, origin, error))
        return NULL;
    ostree_deployment_set_origin(deployments->staged, origin);
    return mca_libostree_describe(job->order->os, deployments, deployments->staged, error);
}

static McaDeployment *
stage(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings, GError **error)
{
    g_auto(Job) job = {0};
    if (!begin(&job, os, spec, host, findings, error) || !meet_daemon(&job, error) ||
        !look_up_image(&job, error) || !supply_packages(&job, error) || !lend_pull_settings(&job, error) ||
        !clear_and_rebase(&job, error) || !check_new_image(&job, error) || !fill(&job, error) ||
        !pin_interfaces(&job, error) || !set_kargs(&job, error))
        return NULL;
    if (job.reference != NULL)
        mca_boot_loader_update(job.root, host, findings);
    return adopt(&job, error);
}

McaDeployment *
mca_rpm_stage_locked(McaOs *os, const McaOsSpec *spec, McaTree *host, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaDeployment) staged = stage(os, spec, host, findings, &error);
    if (staged != NULL && mca_rpm_stage_sweep(os, &error))
        return g_steal_pointer(&staged);
    if (error != NULL)
        mca_compose_report(findings, error);

    g_autoptr(GError) second = NULL;
    if (!os->class->unstage(os, &second))
        g_message("could not remove what was staged: %s", second->message);
    return NULL;
}
