/* Serves the metrics, if the settings ask for that. */
#pragma once

#include "daemon/engine/state.h"
#include "daemon/source/source.h"
#include "policy/report/standing.h"

typedef struct McaExporter McaExporter;

/* NULL if they are off. @node_name may be NULL. */
McaExporter *mca_exporter_new(const McaSource *source, const char *node_name, gboolean under_controller);
void mca_exporter_free(McaExporter *exporter);

/* @standing is that of @state. @last is set if a pass ends with it. */
void mca_exporter_note(McaExporter *exporter, const McaState *state, const McaStanding *standing,
                       gboolean last);
