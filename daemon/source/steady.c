#include "daemon/source/steady.h"

#include "common/collections.h"
#include "daemon/source/checkout.h"
#include "daemon/source/manifest-files.h"
#include "daemon/source/scan.h"

/* Longer than git takes from writing the index to moving the branch. */
#define POLL_US (100 * G_TIME_SPAN_MILLISECOND)
#define PATIENCE 10 /* quiet periods */
#define MIN_PATIENCE_US G_TIME_SPAN_SECOND

static void
look_at(McaTree *tree, const char *path, GPtrArray *checkouts)
{
    g_autoptr(GPtrArray) roots = mca_scan_list_roots(tree, path);
    MCA_FOREACH (const char, root, roots)
        g_ptr_array_add(checkouts, mca_checkout_new(tree, root));
}

/* McaCheckout, one for each path, and for each clone and symlink below it. */
static GPtrArray *
look(const McaSource *source)
{
    GPtrArray *checkouts = g_ptr_array_new_with_free_func((GDestroyNotify)mca_checkout_free);
    g_autoptr(McaDisk) here = source->from != NULL ? mca_disk_open("/", NULL, NULL) : NULL;

    for (GStrv path = source->settings->from; source->from == NULL && *path != NULL; path++)
        look_at(&source->host->disk->tree, *path, checkouts);
    for (const char *const *path = source->from; here != NULL && *path != NULL; path++) {
        g_autofree char *absolute = mca_manifest_files_make_absolute(*path);
        if (!g_str_equal(*path, "-"))
            look_at(&here->tree, absolute, checkouts);
    }
    return checkouts;
}

/* A pipe can be read only once. */
static gboolean
can_read_again(const McaSource *source)
{
    for (const char *const *path = source->from; path != NULL && *path != NULL; path++)
        if (g_str_equal(*path, "-") || (g_file_test(*path, G_FILE_TEST_EXISTS) &&
                                        !g_file_test(*path, G_FILE_TEST_IS_DIR | G_FILE_TEST_IS_REGULAR)))
            return FALSE;
    return TRUE;
}

static gboolean
is_steady(const GPtrArray *before, const GPtrArray *after)
{
    for (guint i = 0; i < before->len && i < after->len; i++)
        if (!mca_checkout_is_steady(before->pdata[i], after->pdata[i]))
            return FALSE;
    return before->len == after->len;
}

/* NULL if no path has one. */
static char *
join_revisions(const GPtrArray *checkouts)
{
    GString *revisions = g_string_new(NULL);
    MCA_FOREACH (const McaCheckout, checkout, checkouts)
        if (checkout->revision != NULL && strstr(revisions->str, checkout->revision) == NULL)
            g_string_append_printf(revisions, "%s%s", revisions->len > 0 ? " " : "", checkout->revision);
    return g_string_free(revisions, revisions->len == 0);
}

static gboolean
refuse(const GPtrArray *checkouts, McaFindings *findings)
{
    MCA_FOREACH (const McaCheckout, checkout, checkouts)
        if (checkout->obstacle != NULL)
            return mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                                       "git has not finished with the manifests (there is %s), so nothing is "
                                       "changed; let it finish, or see `git status` there",
                                       checkout->obstacle);
    return mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                               "the manifests were replaced while they were read; try again");
}

McaManifests *
mca_steady_load(const McaSource *source, gboolean may_be_empty, McaRequest *request)
{
    gint64 patience_us = PATIENCE * G_TIME_SPAN_MILLISECOND * source->settings->quiet_period_ms;
    gint64 deadline = g_get_monotonic_time() + MAX(patience_us, MIN_PATIENCE_US);
    /* A dry run may well come from a hook of git's, which holds the lock. */
    gboolean careful = !source->previewed && can_read_again(source);
    g_autoptr(GPtrArray) before = look(source);

    for (;; g_usleep(POLL_US)) {
        g_autoptr(McaFindings) findings = mca_findings_new();
        gboolean ready = !careful || is_steady(before, before);
        g_autoptr(McaManifests) manifests =
            ready ? mca_manifest_files_load(source, may_be_empty, findings) : NULL;
        g_autoptr(GPtrArray) after = look(source);

        if (!careful || is_steady(before, after)) {
            mca_findings_add_all(request->findings, findings);
            request->revision = join_revisions(after);
            return g_steal_pointer(&manifests);
        }
        if (g_get_monotonic_time() > deadline)
            return mca_null(refuse(after, request->findings));
        g_ptr_array_unref(before);
        before = g_steal_pointer(&after);
    }
}
