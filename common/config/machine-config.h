/* One MachineConfig, checked and decoded. */
#pragma once

#include "common/config/os-spec.h"
#include "common/document/schema.h"
#include "common/host/inode.h"

#define MCA_API_GROUP "machineconfiguration.openshift.io"
#define MCA_ROLE_LABEL MCA_API_GROUP "/role"
/* On a config that we rendered: the stream that its images come from. */
#define MCA_STREAM_ANNOTATION "mcagent/stream"
#define MCA_UNSET (-1)

typedef enum {
    MCA_CHOICE_UNSET,
    MCA_CHOICE_NO,
    MCA_CHOICE_YES,
} McaChoice;

typedef struct {
    gint64 id;  /* or MCA_UNSET */
    char *name; /* or NULL */
} McaOwner;

/* In all of these, @where starts a message: "FILE:LINE: MachineConfig NAME: file /etc/motd". */
typedef struct {
    char *where;
    char *path;
    McaInodeType type; /* a file, a directory, or either kind of link */
    int mode;          /* or MCA_UNSET */
    McaOwner user;
    McaOwner group;
    GBytes *contents; /* NULL for a file with no source */
    char *target;
} McaEntry;

typedef struct {
    char *name;
    GBytes *contents; /* NULL leaves the path alone; none at all means that there is no such drop-in */
} McaDropin;

typedef struct {
    char *where;
    char *name;
    GBytes *contents; /* or NULL */
    McaChoice enabled;
    McaChoice mask;
    GPtrArray *dropins; /* McaDropin, by name */
} McaUnit;

typedef struct {
    char *where;
    char *name;
    GStrv keys;
    char *password_hash; /* or NULL */
} McaUser;

typedef struct {
    char *where;
    char *name;
    gboolean faulty;   /* entries were refused and left out, so it serves only to find further problems */
    McaOsSpec *os;     /* with the config's own kernel arguments alone */
    char *image_where; /* of osImageURL, and of the extensions image */
    char *extensions_image_where;
    gboolean fips;
    GPtrArray *entries; /* McaEntry, by path, so parents come first */
    GPtrArray *units;   /* McaUnit, by name */
    GPtrArray *users;   /* McaUser, by name */
    GHashTable
        *install_only; /* each part that only Ignition can apply, such as "storage.disks", to its hash */
    json_t *manifest;  /* as it was given; for printing and storing */
    json_t *spec;      /* filtered, with Ignition raised to 3.5; for merging */
    GBytes *text;      /* the manifest, once it is sealed */
} McaConfig;

/* Adds every problem to the findings. With any, the result is faulty. */
McaConfig *mca_config_new(json_t *manifest, const McaReading *outer);
void mca_config_free(McaConfig *config);

/* Reads a config that was stored or fetched as one document. @file names it in messages. NULL if it is not
 * one. */
McaConfig *mca_config_parse(GBytes *bytes, const char *file, McaFindings *findings);

/* Whether @entry names no user or group but root. */
gboolean mca_entry_is_roots(const McaEntry *entry);

/* The file, directory or link at @path, or NULL. */
const McaEntry *mca_config_find_entry(const McaConfig *config, const char *path);

/* The unit @name, or NULL. */
const McaUnit *mca_config_find_unit(const McaConfig *config, const char *name);

/* Keeps the manifest as text, which is far smaller. Only its metadata stays in @manifest, and @spec loses its
 * files, so the config can be planned and stored, but no longer merged or printed. */
void mca_config_seal(McaConfig *config);

/* One line of JSON, as currentconfig holds it. */
GBytes *mca_config_serialize(const McaConfig *config);

/* A hash of what the config means. Its name, its encodings and the order of its entries play no part. */
char *mca_config_digest(const McaConfig *config);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaConfig, mca_config_free)
