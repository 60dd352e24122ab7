#include "daemon/host/inhibitors.h"

#include "common/text.h"
#include "daemon/host/bus.h"

#include <errno.h>
#include <glib-unix.h>

#define LOGIND_RESTARTS                                                                                      \
    "type='signal',sender='org.freedesktop.DBus',member='NameOwnerChanged',arg0='" MCA_BUS_LOGIND "'"

#define MAX_WORDS_BYTES 200 /* of a lock's who and of its why, which any user may choose */
#define QUIET_PERIOD_MS 500 /* so that a burst of locks costs one pass */
#define RECONNECT_MS 30000

struct McaInhibitorWatch {
    void (*changed)(gpointer data);
    gpointer data;
    sd_bus *bus; /* NULL while there is no connection */
    guint source;
    guint timer;
};

static gboolean
blocks_shutdown(const char *what, const char *mode)
{
    g_auto(GStrv) operations = g_strsplit(what, ":", -1);
    return g_str_equal(mode, "block") && g_strv_contains((const char *const *)operations, "shutdown");
}

static int
describe_locks(sd_bus_message *reply, char **holder)
{
    const char *what, *who, *why, *mode;
    guint32 pid;
    guint locks = 0;
    g_autofree char *first = NULL;

    int result = sd_bus_message_enter_container(reply, 'a', "(ssssuu)");
    while (result > 0 &&
           (result = sd_bus_message_read(reply, "(ssssuu)", &what, &who, &why, &mode, NULL, &pid)) > 0) {
        if (!blocks_shutdown(what, mode) || locks++ > 0)
            continue;
        g_autofree char *safe_who = mca_text_abridge(who, MAX_WORDS_BYTES);
        g_autofree char *safe_why = mca_text_abridge(why, MAX_WORDS_BYTES);
        first = g_strdup_printf("%s (process %u: %s)", safe_who, pid, safe_why);
    }
    if (result >= 0)
        *holder = locks > 1 ? g_strdup_printf("%s and %u more", first, locks - 1) : g_steal_pointer(&first);
    return result;
}

static gboolean
means_no_logind(int result, const sd_bus_error *cause)
{
    return result == -ECONNREFUSED || result == -ENOENT ||
           sd_bus_error_has_names(cause, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER,
                                  MCA_BUS_SYSTEMD ".UnitMasked");
}

gboolean
mca_inhibitors_find(const McaHost *host, char **holder, GError **error)
{
    gboolean may_ask = host->root == NULL || g_getenv("DBUS_SYSTEM_BUS_ADDRESS") != NULL;
    g_autoptr(sd_bus) bus = may_ask ? mca_bus_open_system(NULL) : NULL;
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autoptr(sd_bus_message) reply = NULL;

    *holder = NULL;
    if (bus == NULL)
        return TRUE;

    int result = sd_bus_call_method(bus, MCA_BUS_LOGIND_MANAGER, "ListInhibitors", &cause, &reply, NULL);
    if (result >= 0)
        result = describe_locks(reply, holder);
    return result >= 0 || means_no_logind(result, &cause) || mca_bus_fail(error, result, &cause);
}

static void connect_to_bus(McaInhibitorWatch *watch);

static gboolean
on_timer(gpointer data)
{
    McaInhibitorWatch *watch = data;

    watch->timer = 0;
    if (watch->bus == NULL)
        connect_to_bus(watch);
    watch->changed(watch->data);
    return G_SOURCE_REMOVE;
}

static void
tell_in(McaInhibitorWatch *watch, guint delay_ms)
{
    if (watch->timer == 0)
        watch->timer = g_timeout_add(delay_ms, on_timer, watch);
}

static int
on_news(sd_bus_message *message, void *data, sd_bus_error *unused)
{
    tell_in(data, QUIET_PERIOD_MS);
    return 0;
}

/* logind names BlockInhibited at each lock that comes or goes, even if its value stays. */
static int
on_properties_changed(sd_bus_message *message, void *data, sd_bus_error *unused)
{
    const char *name;

    if (sd_bus_message_skip(message, "s") < 0 || sd_bus_message_enter_container(message, 'a', "{sv}") <= 0)
        return 0;
    while (sd_bus_message_enter_container(message, 'e', "sv") > 0 &&
           sd_bus_message_read(message, "s", &name) > 0 && sd_bus_message_skip(message, "v") >= 0 &&
           sd_bus_message_exit_container(message) >= 0)
        if (g_str_equal(name, "BlockInhibited"))
            tell_in(data, QUIET_PERIOD_MS);
    return 0;
}

static gboolean on_bus_ready(int fd, GIOCondition condition, gpointer data);

/* Waits for what sd-bus needs next, or after a failure for the time to connect again. */
static void
follow_bus(McaInhibitorWatch *watch, int result)
{
    int events = result >= 0 ? sd_bus_get_events(watch->bus) : result;

    if (events >= 0) {
        watch->source = g_unix_fd_add(sd_bus_get_fd(watch->bus), events, on_bus_ready, watch);
        return;
    }
    g_clear_pointer(&watch->bus, sd_bus_close_unref);
    tell_in(watch, RECONNECT_MS);
}

static gboolean
on_bus_ready(int fd, GIOCondition condition, gpointer data)
{
    McaInhibitorWatch *watch = data;
    int result;

    watch->source = 0;
    while ((result = sd_bus_process(watch->bus, NULL)) > 0)
        continue;
    follow_bus(watch, result);
    return G_SOURCE_REMOVE;
}

static void
connect_to_bus(McaInhibitorWatch *watch)
{
    int result = sd_bus_open_system(&watch->bus);

    if (result >= 0)
        result = sd_bus_add_match_async(watch->bus, NULL, LOGIND_RESTARTS, on_news, NULL, watch);
    if (result >= 0)
        result = sd_bus_match_signal_async(watch->bus, NULL, MCA_BUS_LOGIND, MCA_BUS_LOGIND_PATH,
                                           "org.freedesktop.DBus.Properties", "PropertiesChanged",
                                           on_properties_changed, on_news, watch);
    follow_bus(watch, result);
}

McaInhibitorWatch *
mca_inhibitor_watch_new(void (*changed)(gpointer data), gpointer data)
{
    McaInhibitorWatch *watch = g_new(McaInhibitorWatch, 1);

    *watch = (McaInhibitorWatch){changed, data};
    connect_to_bus(watch);
    return watch;
}

void
mca_inhibitor_watch_free(McaInhibitorWatch *watch)
{
    g_clear_handle_id(&watch->source, g_source_remove);
    g_clear_handle_id(&watch->timer, g_source_remove);
    sd_bus_close_unref(watch->bus);
    g_free(watch);
}
