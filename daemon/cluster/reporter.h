/* Writes the agent's last report to the Node, one step of the node protocol at a time. */
#pragma once

#include "daemon/cluster/node-watch.h"

typedef struct McaReporter McaReporter;

/* The answer to one of the last three functions below may have changed. */
typedef void (*McaReporterFunc)(gpointer data);

McaReporter *mca_reporter_new(McaApi *api, McaNodeWatch *watch, const char *node_name,
                              McaReporterFunc progressed, gpointer data);
void mca_reporter_free(McaReporter *reporter);

/* Copies @report. */
void mca_reporter_set(McaReporter *reporter, const McaNodeReport *report);

/* Sets the report's synced_version, rotation and side_problem, which mca_reporter_set() leaves alone. */
void mca_reporter_set_certificates(McaReporter *reporter, const char *version, const char *rotation,
                                   const char *problem);

/* Until that is first called, a reason that the Node has from an earlier run stands as the side_problem, if
 * it contains the static string @words. */
void mca_reporter_resume_side_problem(McaReporter *reporter, const char *words);

/* Or NULL. Valid until the main loop runs again. */
const char *mca_reporter_get_side_problem(const McaReporter *reporter);

/* To be called when the watch has news. */
void mca_reporter_wake(McaReporter *reporter);

gboolean mca_reporter_is_reported(const McaReporter *reporter);
gboolean mca_reporter_is_drained(const McaReporter *reporter);
const GError *mca_reporter_get_error(const McaReporter *reporter);
