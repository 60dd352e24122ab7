#include "daemon/os/rpm-ostree/repodata.h"

#include "common/error.h"
#include "common/limits.h"
#include "daemon/host/fd.h"
#include "policy/rpm/supply.h"

#include <dlfcn.h>
#include <solv/repo.h>
#include <solv/repo_repomdxml.h>
#include <solv/repo_rpmmd.h>
#include <solv/solv_xfopen.h>
#include <sys/mman.h>
#include <unistd.h>

#define LIBRARY "libsolvext.so.1"
#define INDEX "repodata/repomd.xml"
#define MAX_METADATA_BYTES (256 * MCA_MIB) /* inflated */

/* Those of libsolv itself are found through libsolvext, which links it. */
#define FUNCTIONS(X)                                                                                         \
    X(dataiterator_free)                                                                                     \
    X(dataiterator_init)                                                                                     \
    X(dataiterator_prepend_keyname)                                                                          \
    X(dataiterator_setpos_parent)                                                                            \
    X(dataiterator_step)                                                                                     \
    X(pool_create)                                                                                           \
    X(pool_errstr)                                                                                           \
    X(pool_free)                                                                                             \
    X(pool_id2str)                                                                                           \
    X(pool_lookup_str)                                                                                       \
    X(repo_add_repomdxml)                                                                                    \
    X(repo_add_rpmmd)                                                                                        \
    X(repo_create)                                                                                           \
    X(solv_xfopen_fd)

typedef struct {
#define DECLARE(name) __typeof__(name) *(name);
    FUNCTIONS(DECLARE)
    Pool *pool;
    Repo *repo;
} Solv;

typedef struct {
    FILE *inflated;
    gsize bytes;
} Bounded;

static void
solv_clear(Solv *solv)
{
    if (solv->pool != NULL)
        solv->pool_free(solv->pool);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Solv, solv_clear)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FILE, fclose)

static gboolean
solv_init(Solv *solv, GError **error)
{
    void *library = dlopen(LIBRARY, RTLD_NOW | RTLD_LOCAL);
    gboolean found = library != NULL;
#define RESOLVE(name) found = found && (solv->name = dlsym(library, #name)) != NULL;
    FUNCTIONS(RESOLVE)
    if (!found) {
        mca_fail(error, MCA_ERROR_OS_BACKEND_UNAVAILABLE, "%s; install libsolv", dlerror());
        return FALSE;
    }

    solv->pool = solv->pool_create();
    solv->repo = solv->repo_create(solv->pool, "extensions");
    return TRUE;
}

static ssize_t
read_bounded(void *cookie, char *buffer, size_t size)
{
    Bounded *bounded = cookie;
    size_t count = fread(buffer, 1, size, bounded->inflated);
    bounded->bytes += count;
    return bounded->bytes > MAX_METADATA_BYTES || ferror(bounded->inflated) ? -1 : (ssize_t)count;
}

/* libsolv inflates by the name's suffix, and only from a descriptor. */
static FILE *
open_inflated(const Solv *solv, McaTree *tree, const char *name, GError **error)
{
    g_autofree char *path = g_canonicalize_filename(name, MCA_RPM_REPOSITORY);
    g_autoptr(McaInode) file = mca_tree_follow(tree, path, MCA_LOOKUP_CONTENTS, error);
    if (file == NULL)
        return NULL;
    if (file->type != MCA_INODE_FILE)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "%s is missing", name));

    g_auto(McaFd) fd = memfd_create("repodata", MFD_CLOEXEC);
    if (fd < 0 || !mca_fd_write_all(fd, file->contents) || lseek(fd, 0, SEEK_SET) != 0)
        return mca_null(mca_fail_errno(error, "holding %s in memory", name));
    FILE *stream = solv->solv_xfopen_fd(name, fd, "r");
    if (stream == NULL)
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "libsolv cannot inflate %s", name));
    mca_fd_steal(&fd);
    return stream;
}

static gboolean
load(const Solv *solv, McaTree *tree, const char *name, gboolean is_index, GError **error)
{
    g_autoptr(FILE) inflated = open_inflated(solv, tree, name, error);
    if (inflated == NULL)
        return FALSE;
    Bounded bounded = {.inflated = inflated};
    g_autoptr(FILE) stream = fopencookie(&bounded, "r", (cookie_io_functions_t){.read = read_bounded});
    if (stream == NULL)
        return mca_fail_errno(error, "reading %s", name);

    int result = is_index ? solv->repo_add_repomdxml(solv->repo, stream, 0)
                          : solv->repo_add_rpmmd(solv->repo, stream, NULL, 0);
    if (bounded.bytes > MAX_METADATA_BYTES)
        return mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "%s is above the limit of %zu MiB", name,
                        MAX_METADATA_BYTES / MCA_MIB);
    return result == 0 ||
           mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, "%s: %s", name, solv->pool_errstr(solv->pool));
}

static char *
find_primary(const Solv *solv, GError **error)
{
    Dataiterator at;
    char *name = NULL;
    solv->dataiterator_init(&at, solv->pool, solv->repo, SOLVID_META, REPOSITORY_REPOMD_TYPE, "primary",
                            SEARCH_STRING);
    solv->dataiterator_prepend_keyname(&at, REPOSITORY_REPOMD);
    if (solv->dataiterator_step(&at)) {
        solv->dataiterator_setpos_parent(&at);
        name = g_strdup(solv->pool_lookup_str(solv->pool, SOLVID_POS, REPOSITORY_REPOMD_LOCATION));
    }
    solv->dataiterator_free(&at);
    return name != NULL ? name
                        : mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT, INDEX " names no package list"));
}

static gboolean
read_packages(McaTree *tree, GPtrArray *packages, GError **error)
{
    g_auto(Solv) solv = {0};
    if (!solv_init(&solv, error) || !load(&solv, tree, INDEX, TRUE, error))
        return FALSE;
    g_autofree char *primary = find_primary(&solv, error);
    if (primary == NULL || !load(&solv, tree, primary, FALSE, error))
        return FALSE;

    Id id;
    Solvable *solvable;
    FOR_REPO_SOLVABLES(solv.repo, id, solvable)
    {
        McaRpmPackage *package = g_new0(McaRpmPackage, 1);
        package->name = g_strdup(solv.pool_id2str(solv.pool, solvable->name));
        package->version = g_strdup(solv.pool_id2str(solv.pool, solvable->evr));
        package->architecture = g_strdup(solv.pool_id2str(solv.pool, solvable->arch));
        g_ptr_array_add(packages, package);
    }
    return TRUE;
}

gboolean
mca_repodata_exists(McaTree *tree)
{
    g_autoptr(McaInode) index =
        mca_tree_follow(tree, MCA_RPM_REPOSITORY "/" INDEX, MCA_LOOKUP_METADATA, NULL);
    return index != NULL && index->type == MCA_INODE_FILE;
}

GPtrArray *
mca_repodata_read(McaTree *tree, GError **error)
{
    g_autoptr(GPtrArray) packages = g_ptr_array_new_with_free_func((GDestroyNotify)mca_rpm_package_free);
    g_autoptr(GError) cause = NULL;
    if (!mca_repodata_exists(tree) || read_packages(tree, packages, &cause))
        return g_steal_pointer(&packages);

    if (g_error_matches(cause, MCA_ERROR, MCA_ERROR_IMAGE_CORRUPT))
        return mca_null(mca_fail(error, MCA_ERROR_IMAGE_CORRUPT,
                                 "the RPM repository in " MCA_RPM_REPOSITORY
                                 " is damaged: %s; run createrepo_c on it, and build the image again",
                                 cause->message));
    g_propagate_prefixed_error(error, g_steal_pointer(&cause), "reading the RPM repository: ");
    return NULL;
}
