/* Connections to systemd, whose calls have a time limit. */
#pragma once

#include <glib.h>
#include <systemd/sd-bus.h>

#define MCA_BUS_SYSTEMD "org.freedesktop.systemd1"
#define MCA_BUS_MANAGER MCA_BUS_SYSTEMD, "/org/freedesktop/systemd1", MCA_BUS_SYSTEMD ".Manager"
#define MCA_BUS_LOGIND "org.freedesktop.login1"
#define MCA_BUS_LOGIND_PATH "/org/freedesktop/login1"
#define MCA_BUS_LOGIND_MANAGER MCA_BUS_LOGIND, MCA_BUS_LOGIND_PATH, MCA_BUS_LOGIND ".Manager"

sd_bus *mca_bus_open_system(GError **error);

/* Straight to systemd, for root alone. This works in emergency mode, and when an update has broken the bus.
 */
sd_bus *mca_bus_open_private(GError **error);

/* For a call that returned @result. @cause may be NULL. Returns FALSE. */
gboolean mca_bus_fail(GError **error, int result, const sd_bus_error *cause);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus, sd_bus_flush_close_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_message, sd_bus_message_unref)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sd_bus_slot, sd_bus_slot_unref)
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(sd_bus_error, sd_bus_error_free)
