/* Where things are on a host, and how paths relate. */
#pragma once

#include <glib.h>
#include <string.h>

/* These are machine-config-daemon's, so that a node can be taken over and handed back. They are in /etc, so
 * each deployment has its own. */
#define MCA_RECORDS_DIR "/etc/machine-config-daemon"
#define MCA_CURRENT_CONFIG MCA_RECORDS_DIR "/currentconfig"
#define MCA_CURRENT_IMAGE MCA_RECORDS_DIR "/currentimage"
#define MCA_ORIGINALS_DIR MCA_RECORDS_DIR "/orig"
#define MCA_ORIGINAL_SUFFIX ".mcdorig"
#define MCA_STAMPS_DIR MCA_RECORDS_DIR "/noorig"
#define MCA_STAMP_SUFFIX ".mcdnoorig"
#define MCA_FORCE_FILE "/run/machine-config-daemon-force"

#define MCA_LEDGER MCA_RECORDS_DIR "/mcagent-ledger.json"
#define MCA_STATE_DIR "/var/lib/mcagent"
#define MCA_DRIFTED_DIR MCA_STATE_DIR "/drifted"

#define MCA_UNITS_DIR "/etc/systemd/system"
#define MCA_SHADOW "/etc/shadow"
#define MCA_KEYS_IN_HOME ".ssh/authorized_keys.d/ignition"

/* Whether @path is absolute, is not the root, and has no //, ., .. or final /. */
static inline gboolean
mca_path_is_clean(const char *path)
{
    return path[0] == '/' && strstr(path, "//") == NULL && strstr(path, "/./") == NULL &&
           strstr(path, "/../") == NULL && !g_str_has_suffix(path, "/") && !g_str_has_suffix(path, "/.") &&
           !g_str_has_suffix(path, "/..");
}

/* Whether @path is @directory or lies below it. */
static inline gboolean
mca_path_is_within(const char *path, const char *directory)
{
    gsize length = strlen(directory);
    return strncmp(path, directory, length) == 0 && (path[length] == '\0' || path[length] == '/');
}
