#include "daemon/host/bus.h"
#include "daemon/host/health.h"

#include <systemd/sd-daemon.h>

/* A service counts as running from its exec(), so one that is about to die looks well at first. */
#define SETTLE_US (2 * G_TIME_SPAN_SECOND)
#define SETTLE_AFTER_RESTART_US (10 * G_TIME_SPAN_SECOND)

/* The reply owns the strings. */
typedef struct {
    const char *name;
    const char *state;
    const char *substate;
    const char *path;
    guint32 job;
} Unit;

static sd_bus_message *
list_units(sd_bus *bus, const char *const *names, GError **error)
{
    g_auto(sd_bus_error) cause = SD_BUS_ERROR_NULL;
    g_autoptr(sd_bus_message) call = NULL;
    g_autoptr(sd_bus_message) reply = NULL;

    int result = sd_bus_message_new_method_call(bus, &call, MCA_BUS_MANAGER, "ListUnitsByNames");
    if (result >= 0)
        result = sd_bus_message_append_strv(call, (char **)names);
    if (result >= 0)
        result = sd_bus_call(bus, call, 0, &cause, &reply);
    if (result >= 0)
        result = sd_bus_message_enter_container(reply, 'a', "(ssssssouso)");
    return result >= 0 ? g_steal_pointer(&reply) : mca_null(mca_bus_fail(error, result, &cause));
}

static gboolean
next_unit(sd_bus_message *reply, Unit *unit)
{
    return sd_bus_message_read(reply, "(ssssssouso)", &unit->name, NULL, NULL, &unit->state, &unit->substate,
                               NULL, &unit->path, &unit->job, NULL, NULL) > 0;
}

static McaHealth
judge_running(sd_bus *bus, const Unit *unit)
{
    guint64 since_us = 0;
    guint32 restarts = 0;

    (void)sd_bus_get_property_trivial(bus, MCA_BUS_SYSTEMD, unit->path, MCA_BUS_SYSTEMD ".Unit",
                                      "ActiveEnterTimestampMonotonic", NULL, 't', &since_us);
    (void)sd_bus_get_property_trivial(bus, MCA_BUS_SYSTEMD, unit->path, MCA_BUS_SYSTEMD ".Service",
                                      "NRestarts", NULL, 'u', &restarts);

    gint64 age_us = g_get_monotonic_time() - (gint64)since_us;
    gboolean starting = !g_str_equal(unit->state, "active");
    if (restarts > 0)
        return starting || age_us < SETTLE_AFTER_RESTART_US ? MCA_HEALTH_BAD : MCA_HEALTH_GOOD;
    return starting || age_us < SETTLE_US ? MCA_HEALTH_UNSURE : MCA_HEALTH_GOOD;
}

static McaHealth
judge(sd_bus *bus, const Unit *unit)
{
    if (g_str_has_prefix(unit->substate, "auto-restart"))
        return MCA_HEALTH_BAD;
    if (g_str_equal(unit->state, "activating") ||
        (g_str_has_suffix(unit->name, ".service") && g_str_equal(unit->substate, "running")))
        return judge_running(bus, unit);
    if (unit->job != 0)
        return MCA_HEALTH_UNSURE;
    return g_str_equal(unit->state, "failed") ? MCA_HEALTH_FAILED : MCA_HEALTH_GOOD;
}

void
mca_health_check_units(const char *const *units, GPtrArray *checks)
{
    static const char *const details[] = {[MCA_HEALTH_GOOD] = "is well",
                                          [MCA_HEALTH_UNSURE] = "is still starting",
                                          [MCA_HEALTH_BAD] = "keeps restarting",
                                          [MCA_HEALTH_FAILED] = "has failed"};
    g_autoptr(GError) error = NULL;
    if (units[0] == NULL || sd_booted() <= 0)
        return;

    g_autoptr(sd_bus) bus = mca_bus_open_private(&error);
    g_autoptr(sd_bus_message) reply = bus != NULL ? list_units(bus, units, &error) : NULL;
    if (reply == NULL) {
        mca_checks_add(checks, "systemd", MCA_HEALTH_BAD, "does not answer: %s", error->message);
        return;
    }

    for (Unit unit; next_unit(reply, &unit);) {
        g_autofree char *name = g_strconcat("unit ", unit.name, NULL);
        McaHealth health = judge(bus, &unit);
        mca_checks_add(checks, name, health, "%s; see `journalctl -u %s`", details[health], unit.name);
    }
}

char *
mca_health_find_emergency(void)
{
    g_autoptr(sd_bus) bus = mca_bus_open_private(NULL);
    g_autoptr(sd_bus_message) target =
        bus != NULL ? list_units(bus, (const char *const[]){"emergency.target", NULL}, NULL) : NULL;
    Unit unit;
    if (target == NULL || !next_unit(target, &unit) || (unit.job == 0 && !g_str_equal(unit.state, "active")))
        return NULL;

    GString *text = g_string_new("the boot dropped into emergency mode");
    g_autoptr(sd_bus_message) failed = NULL;
    if (sd_bus_call_method(bus, MCA_BUS_MANAGER, "ListUnitsFiltered", NULL, &failed, "as", 1, "failed") >=
            0 &&
        sd_bus_message_enter_container(failed, 'a', "(ssssssouso)") >= 0)
        while (next_unit(failed, &unit))
            g_string_append_printf(text, "; %s failed", unit.name);
    return g_string_free(g_string_append(text, "; see that boot's journal"), FALSE);
}
