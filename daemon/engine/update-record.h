/* What is remembered of one update, from its prepare phase to its end. It holds no secret. */
#pragma once

#include "common/document/json.h"
#include "common/findings.h"
#include "common/update/change.h"

typedef enum {
    MCA_CAUSE_UNKNOWN,
    MCA_CAUSE_CONFIG,
    MCA_CAUSE_TAG,
    MCA_CAUSE_DRIFT,
    MCA_CAUSE_FORCE,
    MCA_CAUSE_RETRY,
    MCA_CAUSE_ROLLBACK,
} McaCause;

typedef enum {
    MCA_RESULT_UNKNOWN,
    MCA_RESULT_VERIFIED,
    MCA_RESULT_ROLLED_BACK,
    MCA_RESULT_FAILED, /* before its commit, so nothing was changed */
    MCA_RESULT_SUPERSEDED,
} McaResult;

/* As JSON has them. Each list ends with NULL. */
extern const char *const mca_cause_names[];
extern const char *const mca_result_names[];

typedef struct {
    char *config;
    char *image;
    char *stream;
} McaUpdateSide;

typedef struct {
    char *id;
    char *target_key;
    McaCause cause;
    McaResult result;
    char *revision; /* of the source, or NULL */
    McaUpdateSide from;
    McaUpdateSide to;
    gint64 began; /* Unix time */
    gint64 ended; /* or 0 */
    gint64 outage_ms;
    guint reboots;
    guint tries;
    guint change_count;
    GPtrArray *changes;    /* McaChange, the first of them */
    guint disruption;      /* a bit for each McaActionType */
    McaFindings *findings; /* the first problems */
} McaUpdateRecord;

/* With a new id, and one try. */
McaUpdateRecord *mca_update_record_new(void);
void mca_update_record_free(McaUpdateRecord *record);

/* Both keep copies of as much as a record has room for. */
void mca_update_record_set_work(McaUpdateRecord *record, const GPtrArray *changes, const GPtrArray *actions);
void mca_update_record_set_problems(McaUpdateRecord *record, const McaFindings *findings);

/* Such as "verified, 3 changes, outage 41 s". */
char *mca_update_record_describe(const McaUpdateRecord *record);

/* NULL and JSON's null stand for each other. */
json_t *mca_update_record_to_json(const McaUpdateRecord *record);
McaUpdateRecord *mca_update_record_from_json(const json_t *json);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaUpdateRecord, mca_update_record_free)
