/* What is remembered of one update, from its prepare phase to its end. It holds no secret. */
#pragma once

#include "common/change.h"
#include "common/findings.h"
#include "common/json.h"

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
} McaRecordSide;

typedef struct {
    char *id;
    char *target_key;
    McaCause cause;
    McaResult result;
    char *revision; /* of the source, or NULL */
    McaRecordSide from;
    McaRecordSide to;
    gint64 began; /* Unix time */
    gint64 ended; /* or 0 */
    gint64 outage_ms;
    guint reboots;
    guint tries;
    guint change_count;
    GPtrArray *changes;    /* McaChange, the first of them */
    guint disruption;      /* a bit for each McaActionType */
    McaFindings *findings; /* the first problems */
} McaRecord;

/* With a new id, and one try. */
McaRecord *mca_record_new(void);
void mca_record_free(McaRecord *record);

/* Both keep copies of as much as a record has room for. */
void mca_record_set_work(McaRecord *record, const GPtrArray *changes, const GPtrArray *actions);
void mca_record_set_problems(McaRecord *record, const McaFindings *findings);

/* Such as "verified, 3 changes, outage 41 s". */
char *mca_record_describe(const McaRecord *record);

/* NULL and JSON's null stand for each other. */
json_t *mca_record_to_json(const McaRecord *record);
McaRecord *mca_record_from_json(const json_t *json);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaRecord, mca_record_free)
