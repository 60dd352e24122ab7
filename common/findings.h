/* What a check found. A refusal lists every problem, so checks collect here instead of stopping at the first.
 */
#pragma once

#include "common/error.h"
#include "common/limits.h"

typedef struct {
    GPtrArray *problems; /* GError */
    GPtrArray *warnings; /* char * */
} McaFindings;

McaFindings *mca_findings_new(void);
void mca_findings_free(McaFindings *findings);

/* Messages are made safe to print (see mca_text_abridge()), and one that is already there is not added
 * again. The first two return FALSE, for use in a return statement. */
gboolean mca_findings_refuse(McaFindings *findings, McaError code, const char *format, ...)
    G_GNUC_PRINTF(3, 4);
gboolean mca_findings_add_error(McaFindings *findings, const GError *error);
void mca_findings_warn(McaFindings *findings, const char *format, ...) G_GNUC_PRINTF(2, 3);
void mca_findings_add_all(McaFindings *findings, const McaFindings *more);

gboolean mca_findings_have(const McaFindings *findings, McaError code);

static inline gboolean
mca_findings_ok(const McaFindings *findings)
{
    return findings->problems->len == 0;
}

/* Whether further problems would be dropped, so that looking for them is wasted. */
static inline gboolean
mca_findings_are_full(const McaFindings *findings)
{
    return findings->problems->len >= MCA_MAX_FINDINGS;
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaFindings, mca_findings_free)
