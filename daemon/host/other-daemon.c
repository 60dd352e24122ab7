#include "daemon/host/other-daemon.h"

#include "common/error.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define PROGRAM "machine-config-daemon"
/* The kernel's 15 bytes, which the controller and the server share. */
#define SHORT_NAME "machine-config-\n"
#define MAX_PROC_BYTES 8192

typedef struct {
    char text[MAX_PROC_BYTES + 1];
    gsize size;
} Page;

/* A process that has ended reads as empty. */
static const char *
read_page(int proc, const char *pid, const char *name, Page *page)
{
    g_autofree char *path = g_build_filename(pid, name, NULL);
    g_auto(McaFd) fd = openat(proc, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    ssize_t size = fd >= 0 ? read(fd, page->text, MAX_PROC_BYTES) : 0;

    page->size = MAX(size, 0);
    page->text[page->size] = '\0';
    return page->text;
}

/* Any user, and any pod, can give a process that name. The daemon is root, among the host's own processes. */
static gboolean
is_privileged(const char *status, const char *pid)
{
    g_autofree char *own_namespace = g_strdup_printf("\nNSpid:\t%s\n", pid);
    return strstr(status, "\nUid:\t0\t") != NULL && strstr(status, own_namespace) != NULL;
}

static gboolean
is_writing(const Page *command_line)
{
    const char *slash = strrchr(command_line->text, '/');
    if (!g_str_has_prefix(slash != NULL ? slash + 1 : command_line->text, PROGRAM))
        return FALSE;

    for (const char *word = command_line->text; word < command_line->text + command_line->size;
         word += strlen(word) + 1)
        if (g_str_equal(word, "start") || g_str_equal(word, "firstboot-complete-machineconfig"))
            return TRUE;
    return FALSE;
}

static gboolean
is_daemon(int proc, const char *pid)
{
    Page page;

    /* The command line comes last, since reading it waits for a process that is stuck in its memory. */
    if (!g_ascii_isdigit(pid[0]) || !g_str_equal(read_page(proc, pid, "comm", &page), SHORT_NAME) ||
        !is_privileged(read_page(proc, pid, "status", &page), pid))
        return FALSE;
    read_page(proc, pid, "cmdline", &page);
    return is_writing(&page);
}

gboolean
mca_other_daemon_check(McaDisk *disk, GError **error)
{
    g_auto(McaFd) fd = mca_disk_open_directory(disk, "/proc");
    g_autoptr(DIR) proc = fd >= 0 ? fdopendir(fd) : NULL;
    if (proc == NULL)
        return mca_disk_errno_is_absent() || mca_fail_errno(error, "looking for " PROGRAM " in /proc");

    int directory = mca_fd_steal(&fd);
    for (const struct dirent *entry; (entry = readdir(proc)) != NULL;)
        if (is_daemon(directory, entry->d_name))
            return mca_fail(error, MCA_ERROR_OTHER_DAEMON,
                            PROGRAM " runs on this host, as process %s, so the agent writes nothing; keep "
                                    "its pod off the node, or stop mcagent.service",
                            entry->d_name);
    return TRUE;
}
