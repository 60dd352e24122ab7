/* Where a host stands, as far as the rules of reporting care. It borrows all that it points to. */
#pragma once

#include "common/findings.h"
#include "common/update/change.h"
#include "common/update/phase.h"

typedef struct {
    McaPhase phase;
    const char *state;  /* Done, Working, Degraded or Unreconcilable */
    const char *reason; /* all problems in one line, or else the certificates'; or NULL */
    const McaFindings *findings;

    /* Each may be NULL. */
    const char *current_config;
    const char *desired_config;
    const char *current_layered_image;
    const char *desired_layered_image;
    const char *desired_image;
    const char *finalize_error;

    /* Of the update under way, or with @verified of the one that has just ended. */
    const GPtrArray *changes;
    const GPtrArray *actions;
    gboolean verified;
    gboolean staged;
    gboolean drain;      /* it wants the node drained */
    gboolean rebooting;  /* the agent is about to ask for a reboot, or has */
    gboolean going_down; /* it has */
    gboolean stopping;   /* the service ends */
    gboolean pretended;  /* the host is not the running system, so no service is acted on */

    /* What the cluster says. */
    gboolean cordoned;
    gboolean reported;         /* the Node says all of this */
    gboolean uncordon_overdue; /* the controller has not answered for long */
} McaStanding;

/* Whether the host is on a config, with nothing under way and nothing wrong. */
gboolean mca_standing_is_settled(const McaStanding *standing);

/* Whether the update changes anything of a kind from @first to @last. */
gboolean mca_standing_changes(const McaStanding *standing, McaKind first, McaKind last);

/* The first problem that kept an image from being pulled or trusted, or NULL. */
const GError *mca_standing_find_pull_problem(const McaStanding *standing);

/* The desired config, for a message. */
const char *mca_standing_name_target(const McaStanding *standing);

/* Why the host reboots, in a sentence. */
char *mca_standing_explain_reboot(const McaStanding *standing);
