#include "daemon/os/idle.h"

#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

/* From ioprio_set(2). The C library has no names for them. */
#define IO_PRIORITY_OF_THREAD 1
#define IO_CLASS_SHIFT 13
#define IO_PRIORITY_NONE 0
#define IO_PRIORITY_IDLE (3 << IO_CLASS_SHIFT)

struct McaIdle {
    guint limit_s;
    GAsyncQueue *ended; /* gets one item */
    GThread *keeper;
};

typedef struct {
    gboolean keep_cpu;
    int cpu;
    long io;
} Priority;

/* Anybody may become idle, but it takes the right to lower one's nice value to come back. */
static gboolean
could_return(void)
{
    int nice = getpriority(PRIO_PROCESS, 0);
    return sched_getscheduler(0) == SCHED_OTHER && setpriority(PRIO_PROCESS, 0, nice - 1) == 0 &&
           setpriority(PRIO_PROCESS, 0, nice) == 0;
}

/* Some kernels report "no class" with a level, which none of them accepts back. */
static long
get_io_priority(void)
{
    long priority = syscall(SYS_ioprio_get, IO_PRIORITY_OF_THREAD, 0);
    return priority >= 1 << IO_CLASS_SHIFT ? priority : IO_PRIORITY_NONE;
}

static void
set_priority(pid_t thread, const Priority *priority)
{
    (void)syscall(SYS_ioprio_set, IO_PRIORITY_OF_THREAD, thread, priority->io);
    if (!priority->keep_cpu)
        (void)sched_setscheduler(thread, priority->cpu, &(struct sched_param){0});
}

/* Threads that libraries have started meanwhile may live on. The main one goes first, since listing them may
 * need a lock that it holds. */
static void
restore(const Priority *usual)
{
    set_priority(getpid(), usual);

    g_autoptr(GDir) threads = g_dir_open("/proc/self/task", 0, NULL);
    for (const char *name; threads != NULL && (name = g_dir_read_name(threads)) != NULL;)
        set_priority((pid_t)g_ascii_strtoll(name, NULL, 10), usual);
}

/* This thread keeps the usual priority, so it acts in time however busy the host is. */
static gpointer
keep_idle(gpointer data)
{
    const McaIdle *idle = data;
    const Priority usual = {!could_return(), SCHED_OTHER, get_io_priority()};

    set_priority(getpid(), &(Priority){usual.keep_cpu, SCHED_IDLE, IO_PRIORITY_IDLE});
    gboolean ended = g_async_queue_timeout_pop(idle->ended, (guint64)idle->limit_s * G_USEC_PER_SEC) != NULL;
    restore(&usual);
    if (!ended)
        g_message("staging has not ended within idle-staging-s (%u s), and goes on at normal priority",
                  idle->limit_s);
    return NULL;
}

McaIdle *
mca_idle_begin(guint limit_s)
{
    if (limit_s == 0)
        return NULL;

    McaIdle *idle = g_new(McaIdle, 1);
    *idle = (McaIdle){limit_s, g_async_queue_new()};
    idle->keeper = g_thread_new("idle-keeper", keep_idle, idle);
    return idle;
}

void
mca_idle_end(McaIdle *idle)
{
    g_async_queue_push(idle->ended, idle);
    g_thread_join(idle->keeper);
    g_async_queue_unref(idle->ended);
    g_free(idle);
}
