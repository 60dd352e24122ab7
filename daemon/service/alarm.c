#include "daemon/service/alarm.h"

#include "daemon/host/inhibitors.h"

#include <errno.h>
#include <glib-unix.h>
#include <sys/timerfd.h>
#include <unistd.h>

/* With nothing to wait for, the timer is still armed, or the kernel would not say that the clock is set. */
#define DISTANT_S ((gint64)365 * 24 * 3600)

struct McaAlarm {
    void (*ring)(gpointer data);
    gpointer data;
    McaFd timer; /* GLib's own timers follow neither the wall clock nor a suspend */
    guint source;
    gint64 until;
    gint64 rung_for;
    gboolean
        clock_was_set; /* while there was no time to wait for, so perhaps under a pass that had read it */
    McaInhibitorWatch *locks; /* or NULL */
};

static gint64
get_now(void)
{
    return g_get_real_time() / G_USEC_PER_SEC;
}

static void
arm(McaAlarm *alarm, gint64 time)
{
    const struct itimerspec when = {.it_value.tv_sec = time != 0 ? time : get_now() + DISTANT_S};

    if (timerfd_settime(alarm->timer, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL) < 0 &&
        errno != ECANCELED)
        g_warning("setting the timer: %s; a reboot window may go unnoticed", g_strerror(errno));
}

static gboolean
take_news(McaAlarm *alarm)
{
    guint64 expirations;
    gboolean expired = read(alarm->timer, &expirations, sizeof expirations) > 0;
    gboolean cancelled = !expired && errno == ECANCELED;

    alarm->clock_was_set |= cancelled;
    return expired || cancelled;
}

static gboolean
on_timer(int fd, GIOCondition condition, gpointer data)
{
    McaAlarm *alarm = data;
    if (!take_news(alarm))
        return G_SOURCE_CONTINUE;

    arm(alarm, 0);
    if (alarm->until != 0) {
        alarm->rung_for = alarm->until;
        alarm->until = 0;
        alarm->clock_was_set = FALSE;
        alarm->ring(alarm->data);
    }
    return G_SOURCE_CONTINUE;
}

McaAlarm *
mca_alarm_new(void (*ring)(gpointer data), gpointer data, GError **error)
{
    int timer = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    if (timer < 0)
        return mca_null(mca_fail_errno(error, "creating a timer"));

    McaAlarm *alarm = g_new(McaAlarm, 1);
    *alarm = (McaAlarm){ring, data, timer, g_unix_fd_add(timer, G_IO_IN, on_timer, alarm)};
    arm(alarm, 0);
    return alarm;
}

void
mca_alarm_free(McaAlarm *alarm)
{
    g_clear_pointer(&alarm->locks, mca_inhibitor_watch_free);
    g_source_remove(alarm->source);
    mca_fd_close(alarm->timer);
    g_free(alarm);
}

void
mca_alarm_set(McaAlarm *alarm, const McaWait *wait)
{
    gint64 now = get_now();
    /* A pass that cannot ask its source ends with the stored wait, whose time has already been rung. */
    gboolean stale = wait->until == alarm->rung_for && wait->until <= now;

    take_news(alarm);
    alarm->until = stale ? 0 : wait->until;
    arm(alarm, alarm->until != 0 && alarm->clock_was_set ? now : alarm->until);
    alarm->clock_was_set = FALSE;

    if (wait->reason != MCA_WAIT_INHIBITOR)
        g_clear_pointer(&alarm->locks, mca_inhibitor_watch_free);
    else if (alarm->locks == NULL)
        alarm->locks = mca_inhibitor_watch_new(alarm->ring, alarm->data);
}
