#include "daemon/source/manifest-files.h"

#include "common/limits.h"
#include "daemon/source/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

typedef struct {
    McaManifests *manifests;
    McaFindings *findings;
    guint files;
    const char *source; /* the path of the source that is being read; NULL for another option's */
} Reading;

/* An empty file is what a redirect leaves when its command fails. */
static gboolean
add_file(Reading *reading, GBytes *bytes, const char *path, GError **error)
{
    const char *shown = g_str_equal(path, "-") ? "stdin" : path;

    if (g_bytes_get_size(bytes) == 0 && g_strcmp0(path, reading->source) == 0)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "%s is empty, so nothing is changed; write the manifest again, or name another place",
                        shown);
    if (g_bytes_get_size(bytes) == 0)
        mca_findings_warn(
            reading->findings,
            "%s is empty, so whatever it asked for before is removed; write it again, or delete it", shown);

    mca_manifests_add(reading->manifests, bytes, shown, reading->findings);
    reading->files++;
    return TRUE;
}

static gboolean
read_from_tree(McaTree *tree, const char *shown, const char *resolved, gpointer data, GError **error)
{
    Reading *reading = data;
    /* No refusal, since its translation may lie in another directory. */
    if (mca_scan_is_butane_name(shown)) {
        mca_findings_warn(
            reading->findings,
            "%s:1: skipped; this is a Butane file; run it through butane, and put the result beside it",
            shown);
        return TRUE;
    }

    g_autoptr(McaInode) file = mca_tree_lookup(tree, resolved, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return FALSE;
    if (file->contents == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "%s went away while it was read; try again",
                        shown);
    return add_file(reading, file->contents, shown, error);
}

char *
mca_manifest_files_make_absolute(const char *path)
{
    g_autofree char *here = g_get_current_dir();
    return g_build_filename(g_path_is_absolute(path) ? "/" : here, path, NULL);
}

/* An option may also name a pipe, which no tree can read. */
static gboolean
read_option(Reading *reading, const char *option, const char *path, GError **error)
{
    gboolean standard_input = g_str_equal(path, "-");

    if (!standard_input && g_file_test(path, G_FILE_TEST_IS_DIR)) {
        g_autofree char *absolute = mca_manifest_files_make_absolute(path);
        g_autoptr(McaDisk) here = mca_disk_open("/", NULL, error);
        return here != NULL && mca_scan(&here->tree, absolute, path, read_from_tree, reading, error);
    }

    g_auto(McaFd) fd = standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                      : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    g_autoptr(GBytes) bytes = fd >= 0 ? mca_fd_read_all(fd, MCA_MAX_MANIFEST_BYTES) : NULL;
    if (bytes == NULL && errno == EFBIG)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE, "%s is larger than %zu MiB; split it", path,
                        MCA_MAX_MANIFEST_BYTES / MCA_MIB);
    if (bytes == NULL)
        return mca_fail(error, MCA_ERROR_SOURCE_UNAVAILABLE,
                        "%s %s: %s; name a manifest file or a directory of them", option, path,
                        g_strerror(errno));
    return add_file(reading, bytes, path, error);
}

void
mca_manifest_files_add(const char *option, const char *path, McaManifests *manifests, McaFindings *findings)
{
    g_autoptr(GError) error = NULL;
    Reading reading = {manifests, findings};

    if (!read_option(&reading, option, path, &error))
        mca_findings_add_error(findings, error);
    else if (reading.files == 0)
        mca_findings_refuse(findings, MCA_ERROR_SOURCE_UNAVAILABLE,
                            "%s %s has no manifest (.yaml, .yml, .json or .ign); name another place", option,
                            path);
}

static const char *const *
get_paths(const McaSource *source)
{
    return source->from != NULL ? source->from : (const char *const *)source->settings->from;
}

static gboolean
read_path(const McaSource *source, Reading *reading, const char *path, gboolean may_be_missing,
          GError **error)
{
    reading->source = path;
    if (source->from == NULL)
        return mca_scan(&source->host->disk->tree, path, path, read_from_tree, reading, error);
    return (may_be_missing && !g_file_test(path, G_FILE_TEST_EXISTS)) ||
           read_option(reading, "--from", path, error);
}

McaManifests *
mca_manifest_files_load(const McaSource *source, gboolean may_be_empty, McaFindings *findings)
{
    g_autoptr(McaManifests) manifests = mca_manifests_new();
    Reading reading = {manifests, findings};
    const char *empty = NULL;

    for (const char *const *path = get_paths(source); *path != NULL; path++) {
        g_autoptr(GError) error = NULL;
        guint before = reading.files;
        if (!read_path(source, &reading, *path, may_be_empty, &error))
            mca_findings_add_error(findings, error);
        else if (reading.files == before)
            empty = *path;
    }

    /* One empty directory among several is likely an unmounted one, and must not remove what it wrote either.
     */
    if (empty != NULL && (reading.files > 0 || !may_be_empty))
        mca_findings_refuse(
            findings, MCA_ERROR_SOURCE_UNAVAILABLE,
            "there is no manifest (.yaml, .yml, .json or .ign) in %s, so nothing is changed; put one there, "
            "or name another place with --from",
            empty);
    return reading.files > 0 ? g_steal_pointer(&manifests) : NULL;
}

gboolean
mca_manifest_files_watch(const McaSource *source, McaWatch *watch, GError **error)
{
    g_autoptr(McaDisk) here = mca_disk_open("/", NULL, error);
    if (here == NULL)
        return FALSE;

    for (const char *const *path = get_paths(source); *path != NULL; path++) {
        g_autofree char *absolute = mca_manifest_files_make_absolute(*path);
        if (!mca_watch_add(watch, source->from != NULL ? here : source->host->disk, absolute, error))
            return FALSE;
    }
    return TRUE;
}
