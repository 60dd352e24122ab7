#include "daemon/source/watch.h"

#include "daemon/source/scan.h"

#include <glib-unix.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define NAME_EVENTS (IN_CREATE | IN_DELETE | IN_MOVE | IN_MASK_ADD | IN_ONLYDIR)
#define CONTENT_EVENTS (IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB)
#define READ_BYTES 4096
#define MAX_DISMISSED_READS 4096 /* more than the kernel's queue holds */

struct McaWatch {
    int fd;
    guint source;
    guint quiet_ms;
    guint patience_ms;
    guint timer;
    gint64 first_change_us; /* while the timer runs */
    McaWatchFunc func;
    gpointer data;
    GHashTable *interests;   /* "DESCRIPTOR/NAME", or "DESCRIPTOR/" for any name that is not hidden */
    GHashTable *descriptors; /* those of the interests */
    GHashTable *directories; /* "DISK EVENTS PATH" to its descriptor, so that each is opened once */
};

/* A tree that answers from a disk, and first puts a watch on whatever it is asked about. */
typedef struct {
    McaTree tree;
    McaWatch *watch;
    McaDisk *disk;
    GError *error;
} Watcher;

/* Returns 0 if there is no such directory. */
static int
watch_directory(Watcher *watcher, const char *directory, guint32 events)
{
    g_autofree char *key = g_strdup_printf("%p %x %s", (void *)watcher->disk, events, directory);
    int descriptor = GPOINTER_TO_INT(g_hash_table_lookup(watcher->watch->directories, key));
    g_auto(McaFd) fd = descriptor == 0 ? mca_disk_open_directory(watcher->disk, directory) : -1;
    if (fd < 0)
        return descriptor;

    g_autofree char *by_descriptor = g_strdup_printf("/proc/self/fd/%d", fd);
    descriptor = inotify_add_watch(watcher->watch->fd, by_descriptor, events);
    if (descriptor > 0)
        g_hash_table_insert(watcher->watch->directories, g_steal_pointer(&key), GINT_TO_POINTER(descriptor));
    else if (watcher->error == NULL)
        mca_fail_errno(&watcher->error, "watching %s (is fs.inotify.max_user_watches too low?)", directory);
    return MAX(descriptor, 0);
}

static void
take_interest(Watcher *watcher, const char *directory, const char *name, guint32 events)
{
    int descriptor = watch_directory(watcher, directory, events);
    if (descriptor == 0)
        return;
    g_hash_table_add(watcher->watch->interests, g_strdup_printf("%d/%s", descriptor, name));
    g_hash_table_add(watcher->watch->descriptors, GINT_TO_POINTER(descriptor));
}

static gboolean
finish(Watcher *watcher, GError **error)
{
    if (watcher->error == NULL)
        return TRUE;
    g_propagate_error(error, watcher->error);
    return FALSE;
}

static McaInode *
watcher_lookup(McaTree *tree, const char *path, McaLookup depth, GError **error)
{
    Watcher *watcher = (Watcher *)tree;
    g_autofree char *parent = g_path_get_dirname(path);
    const char *name = strrchr(path, '/') + 1;

    if (name[0] != '\0')
        take_interest(watcher, parent, name, NAME_EVENTS);

    /* Writes are asked for only beside a manifest, or each one in /etc would wake the service. */
    McaInode *inode = mca_tree_lookup(&watcher->disk->tree, path, depth, error);
    if (inode != NULL && inode->type == MCA_INODE_FILE)
        take_interest(watcher, parent, name, NAME_EVENTS | CONTENT_EVENTS);
    return inode;
}

static GPtrArray *
watcher_list(McaTree *tree, const char *path, GError **error)
{
    Watcher *watcher = (Watcher *)tree;
    take_interest(watcher, path, "", NAME_EVENTS | CONTENT_EVENTS);
    return mca_tree_list(&watcher->disk->tree, path, error);
}

gboolean
mca_watch_add(McaWatch *watch, McaDisk *disk, const char *path, GError **error)
{
    static const McaTreeClass class = {watcher_lookup, watcher_list};
    Watcher watcher = {{&class}, watch, disk};

    /* What stops the scan stops the read too, which reports it. */
    mca_scan(&watcher.tree, path, path, NULL, NULL, NULL);
    return finish(&watcher, error);
}

/* From the top down, so that a directory which is renamed meanwhile is seen either way. */
static void
follow_path(Watcher *watcher, const char *path, guint32 events)
{
    if (g_str_equal(path, "/"))
        return;

    g_autofree char *parent = g_path_get_dirname(path);
    follow_path(watcher, parent, NAME_EVENTS);
    take_interest(watcher, parent, strrchr(path, '/') + 1, events);
}

gboolean
mca_watch_add_inode(McaWatch *watch, McaDisk *disk, const char *path, GError **error)
{
    Watcher watcher = {.watch = watch, .disk = disk};
    follow_path(&watcher, path, NAME_EVENTS | CONTENT_EVENTS);
    return finish(&watcher, error);
}

gboolean
mca_watch_add_names(McaWatch *watch, McaDisk *disk, const char *path, GError **error)
{
    Watcher watcher = {.watch = watch, .disk = disk};
    follow_path(&watcher, path, NAME_EVENTS);
    take_interest(&watcher, path, "", NAME_EVENTS);
    return finish(&watcher, error);
}

void
mca_watch_dismiss(McaWatch *watch)
{
    char buffer[READ_BYTES];

    for (guint i = 0; i < MAX_DISMISSED_READS && read(watch->fd, buffer, sizeof buffer) > 0;)
        i++;
    g_clear_handle_id(&watch->timer, g_source_remove);
}

void
mca_watch_clear(McaWatch *watch)
{
    /* The kernel's watches stay, so that no event falls between two sets. A stale one goes at its next event.
     */
    g_hash_table_remove_all(watch->interests);
    g_hash_table_remove_all(watch->descriptors);
    g_hash_table_remove_all(watch->directories);
}

static gboolean
is_interesting(McaWatch *watch, const struct inotify_event *event)
{
    if ((event->mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) != 0)
        return TRUE;
    if (event->len == 0)
        return FALSE;

    g_autofree char *directory = g_strdup_printf("%d/", event->wd);
    g_autofree char *named = g_strconcat(directory, event->name, NULL);
    if (g_hash_table_contains(watch->interests, named) ||
        (event->name[0] != '.' && g_hash_table_contains(watch->interests, directory)))
        return TRUE;

    if (!g_hash_table_contains(watch->descriptors, GINT_TO_POINTER(event->wd)))
        inotify_rm_watch(watch->fd, event->wd);
    return FALSE;
}

static gboolean
on_quiet(gpointer data)
{
    McaWatch *watch = data;
    watch->timer = 0;
    watch->func(watch->data);
    return G_SOURCE_REMOVE;
}

static void
put_off(McaWatch *watch)
{
    gint64 now = g_get_monotonic_time();

    if (watch->timer == 0)
        watch->first_change_us = now;
    else if (watch->patience_ms > 0 &&
             now - watch->first_change_us > watch->patience_ms * G_TIME_SPAN_MILLISECOND)
        return;
    g_clear_handle_id(&watch->timer, g_source_remove);
    watch->timer = g_timeout_add(watch->quiet_ms, on_quiet, watch);
}

static gboolean
on_events(int fd, GIOCondition condition, gpointer data)
{
    McaWatch *watch = data;
    _Alignas(struct inotify_event) char buffer[READ_BYTES];
    ssize_t size = read(fd, buffer, sizeof buffer);
    gboolean changed = FALSE;

    for (const char *at = buffer; at < buffer + MAX(size, 0);) {
        const struct inotify_event *event = (const struct inotify_event *)at;
        changed |= is_interesting(watch, event);
        at += sizeof *event + event->len;
    }
    if (changed)
        put_off(watch);
    return G_SOURCE_CONTINUE;
}

gboolean
mca_watch_is_settling(const McaWatch *watch)
{
    return watch->timer != 0;
}

McaWatch *
mca_watch_new(guint quiet_ms, guint patience_ms, McaWatchFunc func, gpointer data, GError **error)
{
    int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (fd < 0)
        return mca_null(
            mca_fail_errno(error, "starting inotify (is fs.inotify.max_user_instances too low?)"));

    McaWatch *watch = g_new(McaWatch, 1);
    *watch = (McaWatch){
        .fd = fd,
        .source = g_unix_fd_add(fd, G_IO_IN, on_events, watch),
        .quiet_ms = quiet_ms,
        .patience_ms = patience_ms,
        .func = func,
        .data = data,
        .interests = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .descriptors = g_hash_table_new(NULL, NULL),
        .directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return watch;
}

void
mca_watch_free(McaWatch *watch)
{
    g_clear_handle_id(&watch->timer, g_source_remove);
    g_source_remove(watch->source);
    mca_fd_close(watch->fd);
    g_hash_table_unref(watch->interests);
    g_hash_table_unref(watch->descriptors);
    g_hash_table_unref(watch->directories);
    g_free(watch);
}
