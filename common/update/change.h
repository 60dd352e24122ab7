/* What an update does, in a user's terms: changes, and the actions that they cost. */
#pragma once

#include <glib.h>

typedef enum {
    MCA_KIND_IMAGE,
    MCA_KIND_KERNEL_TYPE,
    MCA_KIND_EXTENSION,
    MCA_KIND_KERNEL_ARGUMENTS, /* the last kind that is part of the OS */
    MCA_KIND_DIRECTORY,
    MCA_KIND_FILE,
    MCA_KIND_LINK,
    MCA_KIND_UNIT,
    MCA_KIND_USER,
    MCA_KIND_PARENT, /* a directory made for the sake of what is in it; never shown as a change */
} McaKind;

typedef enum {
    MCA_VERB_ADD,
    MCA_VERB_CHANGE,
    MCA_VERB_REMOVE,
} McaVerb;

/* Restarting these takes more than a job for systemd. */
#define MCA_AGENT_UNIT "mcagent.service"
#define MCA_CA_TRUST_UNIT "coreos-update-ca-trust.service"
#define MCA_CA_TRUST_PROGRAM "/usr/bin/update-ca-trust" /* which stands in for that unit */

/* In the order in which they happen. */
typedef enum {
    MCA_ACTION_DRAIN,
    MCA_ACTION_DAEMON_RELOAD,
    MCA_ACTION_RESTART,
    MCA_ACTION_RELOAD,
    MCA_ACTION_REBOOT,
} McaActionType;

/* The names of the three enumerations, as JSON has them. Each list ends with NULL. */
extern const char *const mca_kind_names[];
extern const char *const mca_verb_names[];
extern const char *const mca_action_names[];

typedef struct {
    McaKind kind;
    McaVerb verb;
    char *name;
    char *detail; /* for people, such as "contents, mode 0644 -> 0600"; or NULL. Never a secret. */
} McaChange;

typedef struct {
    McaActionType type;
    char *service;       /* to reload or restart, or NULL */
    char *cause;         /* the first change that asks for it, such as "file /etc/motd" */
    char *rule;          /* of the policy, such as "files /etc/motd"; NULL if none covers that change */
    gboolean by_default; /* no admin chose it */
} McaAction;

/* Arrays that own their elements. */
GPtrArray *mca_changes_new(void);
McaChange *mca_changes_add(GPtrArray *changes, McaKind kind, McaVerb verb, const char *name,
                           const char *detail);

GPtrArray *mca_actions_new(void);
McaAction *mca_actions_add(GPtrArray *actions, McaActionType type, const char *service, const char *cause);
gboolean mca_actions_have(const GPtrArray *actions, McaActionType type);

/* Whether two McaActions do the same, for whatever cause. */
gboolean mca_action_equal(gconstpointer a, gconstpointer b);

/* The index of @name in @names, or -1. */
int mca_names_find(const char *const *names, const char *name);
