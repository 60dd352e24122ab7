/* The files in /var/lib/mcagent. docs/state.md describes each. */
#pragma once

#include "daemon/host/disk.h"

#define MCA_FILE_STATE "state.json"
#define MCA_FILE_SPARE_STATE "state.spare.json"
#define MCA_FILE_JOURNAL "journal"
#define MCA_FILE_TARGET "target.json"
#define MCA_FILE_VERIFIED "verified.json"
#define MCA_FILE_PREVIOUS "previous.json"
#define MCA_FILE_POLICY "policy.json"
#define MCA_FILE_PINS "pins.json"
#define MCA_FILE_PINS_CHANGED "pins-changed"
#define MCA_FILE_PINS_REPLACED "pins.replaced"
#define MCA_FILE_PAUSED "paused"
#define MCA_FILE_RETRY "retry"
#define MCA_FILE_ROLLBACK "rollback"
#define MCA_FILE_OBSTACLE "obstacle"
#define MCA_FILE_TROUBLE "trouble"
#define MCA_FILE_LOCK "lock"
#define MCA_FILE_SERVICE_LOCK "service.lock"

/* Leaves *@contents NULL if there is no such file. */
gboolean mca_state_dir_read(McaDisk *disk, const char *name, GBytes **contents, GError **error);
gboolean mca_state_dir_has(McaDisk *disk, const char *name);

/* These are atomic and durable. Writing makes the directory; a missing file is already removed or renamed. */
gboolean mca_state_dir_write(McaDisk *disk, const char *name, GBytes *contents, guint32 mode, GError **error);
gboolean mca_state_dir_remove(McaDisk *disk, const char *name, GError **error);
gboolean mca_state_dir_rename(McaDisk *disk, const char *from, const char *to, GError **error);

/* A note is a text for anyone to read. NULL stands for none, and for one that cannot be read. */
char *mca_state_dir_read_note(McaDisk *disk, const char *name);
gboolean mca_state_dir_write_note(McaDisk *disk, const char *name, const char *text, GError **error);

/* Returns a descriptor that holds the lock @name until it is closed; or -1, with MCA_ERROR_BUSY if it is
 * held. */
int mca_state_dir_lock(McaDisk *disk, const char *name, GError **error);
