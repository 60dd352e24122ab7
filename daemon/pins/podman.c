#include "daemon/pins/podman.h"

#include "common/image/proxy.h"
#include "daemon/host/locate.h"
#include "daemon/host/program.h"
#include "daemon/registry/endpoint.h"
#include "daemon/registry/secrets.h"

#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#define QUESTION_LIMIT_MS (2 * 60 * 1000)
#define PULL_LIMIT_MS (60 * 60 * 1000)
#define SCRATCH "/var/lib/containers/mcagent"

struct McaPodman {
    McaHost *host;
};

static gboolean
show_trees_own(McaHost *host, const char *directory, GError **error)
{
    g_autofree char *own = mca_host_locate(host, directory, error);
    if (own == NULL)
        return FALSE;
    return (g_mkdir_with_parents(own, 0755) == 0 && mount(own, directory, NULL, MS_BIND, NULL) == 0) ||
           mca_fail_errno(error, "showing podman %s as %s", own, directory);
}

/* No option moves podman's cache in /var/lib, or all that it reads in /etc/containers. */
static gboolean
confine_to_tree(McaHost *host, GError **error)
{
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return mca_fail_errno(error, "under --root, podman needs a mount namespace, and so root");
    if (!show_trees_own(host, "/etc/containers", error) || !show_trees_own(host, "/var/lib", error))
        return FALSE;
    return (g_mkdir_with_parents(SCRATCH "/locks", 0700) == 0 &&
            mount(SCRATCH "/locks", "/dev/shm", NULL, MS_BIND, NULL) == 0) ||
           mca_fail_errno(error, "making room for podman's locks");
}

McaPodman *
mca_podman_new(McaHost *host, GError **error)
{
    g_autofree char *program = g_find_program_in_path("podman");
    if (program == NULL)
        return mca_null(
            mca_fail(error, MCA_ERROR_HOST, "podman is not installed; build it into the OS image"));
    if (host->root != NULL && !confine_to_tree(host, error))
        return NULL;
    return g_memdup2(&(McaPodman){host}, sizeof(McaPodman));
}

void
mca_podman_free(McaPodman *podman)
{
    g_free(podman);
}

/* CRI-O has the cluster's proxy from its unit, and the agent's has no such line. */
static GStrv
make_environment(McaHost *host, GError **error)
{
    g_autofree char *file = mca_endpoints_read_proxy_file(&host->disk->tree, error);
    if (file == NULL)
        return NULL;

    g_auto(GStrv) own = g_get_environ();
    g_autoptr(McaProxies) proxies = mca_proxies_new(file, (const char *const *)own);
    GStrv environment = mca_proxies_to_environment(proxies);
    return host->root != NULL ? g_environ_setenv(environment, "TMPDIR", SCRATCH, TRUE) : environment;
}

static gboolean
run(const McaPodman *podman, const char *const *arguments, guint limit_ms, GError **error)
{
    static const char *const in_tree[] = {
        "--root=" MCA_CONTAINER_STORAGE, "--runroot=" SCRATCH "/run",
        "--tmpdir=" SCRATCH "/tmp",      "--network-config-dir=" SCRATCH "/networks",
        "--events-backend=none",         "--cgroup-manager=cgroupfs"};
    gboolean confined = podman->host->root != NULL;
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();

    g_strv_builder_add(builder, "podman");
    for (gsize i = 0; confined && i < G_N_ELEMENTS(in_tree); i++)
        g_strv_builder_add(builder, in_tree[i]);
    for (; *arguments != NULL; arguments++)
        g_strv_builder_add(builder, *arguments);

    g_auto(GStrv) argv = g_strv_builder_end(builder);
    g_auto(GStrv) environment = make_environment(podman->host, error);
    if (environment == NULL)
        return FALSE;

    g_autoptr(GBytes) output =
        mca_program_run((const char *const *)argv, (const char *const *)environment, limit_ms, error);
    return output != NULL;
}

gboolean
mca_podman_has(const McaPodman *podman, const char *image)
{
    return run(podman, (const char *const[]){"image", "exists", image, NULL}, QUESTION_LIMIT_MS, NULL);
}

/* The secrets are read anew, since an update may have changed them, and never touch a disk. */
gboolean
mca_podman_pull(const McaPodman *podman, const char *image, GError **error)
{
    g_autoptr(GBytes) secrets = mca_registry_merge_credentials(&podman->host->disk->tree, error);
    if (secrets == NULL)
        return FALSE;

    g_auto(McaFd) fd = mca_fd_new_in_memory("auth.json", secrets);
    if (fd < 0)
        return mca_fail_errno(error, "handing podman the pull secrets");

    g_autofree char *option = g_strdup_printf("--authfile=/proc/%d/fd/%d", getpid(), fd);
    return run(podman, (const char *const[]){"pull", "--quiet", option, image, NULL}, PULL_LIMIT_MS, error);
}
