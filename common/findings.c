#include "common/findings.h"

#include "common/collections.h"
#include "common/limits.h"
#include "common/text.h"

McaFindings *
mca_findings_new(void)
{
    McaFindings *findings = g_new0(McaFindings, 1);
    findings->problems = g_ptr_array_new_with_free_func((GDestroyNotify)g_error_free);
    findings->warnings = g_ptr_array_new_with_free_func(g_free);
    return findings;
}

void
mca_findings_free(McaFindings *findings)
{
    g_ptr_array_unref(findings->problems);
    g_ptr_array_unref(findings->warnings);
    g_free(findings);
}

gboolean
mca_findings_add_error(McaFindings *findings, const GError *error)
{
    if (mca_findings_are_full(findings))
        return FALSE;

    g_autofree char *message = mca_text_abridge(error->message, MCA_MAX_MESSAGE_BYTES);
    MCA_FOREACH (const GError, known, findings->problems)
        if (g_str_equal(known->message, message))
            return FALSE;

    int code = error->domain == MCA_ERROR ? error->code : MCA_ERROR_HOST;
    g_ptr_array_add(findings->problems, g_error_new_literal(MCA_ERROR, code, message));
    return FALSE;
}

gboolean
mca_findings_refuse(McaFindings *findings, McaError code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autoptr(GError) error = g_error_new_valist(MCA_ERROR, (int)code, format, args);
    va_end(args);
    return mca_findings_add_error(findings, error);
}

void
mca_findings_warn(McaFindings *findings, const char *format, ...)
{
    if (findings->warnings->len >= MCA_MAX_FINDINGS)
        return;

    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);

    g_autofree char *message = mca_text_abridge(raw, MCA_MAX_MESSAGE_BYTES);
    if (!g_ptr_array_find_with_equal_func(findings->warnings, message, g_str_equal, NULL))
        g_ptr_array_add(findings->warnings, g_steal_pointer(&message));
}

void
mca_findings_add_all(McaFindings *findings, const McaFindings *more)
{
    MCA_FOREACH (const GError, problem, more->problems)
        mca_findings_add_error(findings, problem);
    MCA_FOREACH (const char, warning, more->warnings)
        mca_findings_warn(findings, "%s", warning);
}

gboolean
mca_findings_have(const McaFindings *findings, McaError code)
{
    MCA_FOREACH (const GError, problem, findings->problems)
        if (problem->code == (int)code)
            return TRUE;
    return FALSE;
}
