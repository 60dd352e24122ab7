#include "daemon/host/bus.h"

#include "common/error.h"

#define CALL_TIMEOUT_US ((guint64)2 * G_TIME_SPAN_MINUTE)

gboolean
mca_bus_fail(GError **error, int result, const sd_bus_error *cause)
{
    return mca_fail(error, MCA_ERROR_HOST, "%s",
                    cause != NULL && cause->message != NULL ? cause->message : g_strerror(-result));
}

static sd_bus *
finish_opening(sd_bus *taken, int result, const char *name, GError **error)
{
    g_autoptr(sd_bus) bus = taken;

    if (result >= 0)
        result = sd_bus_set_method_call_timeout(bus, CALL_TIMEOUT_US);
    if (result >= 0)
        return g_steal_pointer(&bus);
    mca_bus_fail(error, result, NULL);
    return mca_null(mca_prefix_error(error, "connecting to %s", name));
}

sd_bus *
mca_bus_open_system(GError **error)
{
    sd_bus *bus = NULL;
    int result = sd_bus_open_system(&bus);
    return finish_opening(bus, result, "the system bus", error);
}

sd_bus *
mca_bus_open_private(GError **error)
{
    sd_bus *bus = NULL;
    int result = sd_bus_new(&bus);

    if (result >= 0)
        result = sd_bus_set_address(bus, "unix:path=/run/systemd/private");
    if (result >= 0)
        result = sd_bus_start(bus);
    return finish_opening(bus, result, "systemd", error);
}
