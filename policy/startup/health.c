#include "policy/startup/health.h"

#include "common/collections.h"
#include "common/text.h"

static void
check_free(gpointer data)
{
    McaCheck *check = data;
    g_free(check->name);
    g_free(check->detail);
    g_free(check);
}

GPtrArray *
mca_checks_new(void)
{
    return g_ptr_array_new_with_free_func(check_free);
}

void
mca_checks_add(GPtrArray *checks, const char *name, McaHealth health, const char *format, ...)
{
    McaCheck *check = g_new(McaCheck, 1);
    va_list args;

    va_start(args, format);
    *check = (McaCheck){g_utf8_make_valid(name, -1), health, g_strdup_vprintf(format, args)};
    va_end(args);
    g_ptr_array_add(checks, check);
}

GStrv
mca_health_list_unwell(const GPtrArray *checks)
{
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();

    MCA_FOREACH (const McaCheck, check, checks)
        if (check->health != MCA_HEALTH_GOOD)
            g_strv_builder_add(names, check->name);
    return g_strv_builder_end(names);
}

static const McaCheck *
find_worst(const GPtrArray *checks, const char *const *excused)
{
    const McaCheck *worst = NULL;

    MCA_FOREACH (const McaCheck, check, checks)
        if (check->health > (worst != NULL ? worst->health : MCA_HEALTH_GOOD) &&
            !g_strv_contains(excused, check->name))
            worst = check;
    return worst;
}

char *
mca_health_judge(const GPtrArray *checks, const char *const *excused, gboolean at_deadline,
                 McaFindings *findings)
{
    const McaCheck *worst = find_worst(checks, excused);
    if (worst != NULL && worst->health != MCA_HEALTH_FAILED && !at_deadline) {
        g_autofree char *text = g_strdup_printf("%s, which %s", worst->name, worst->detail);
        return mca_text_printable(text);
    }

    MCA_FOREACH (const McaCheck, check, checks) {
        if (check->health == MCA_HEALTH_GOOD)
            continue;
        if (g_strv_contains(excused, check->name))
            mca_findings_warn(findings, "%s %s; it was not well before the update either", check->name,
                              check->detail);
        else if (check->health == MCA_HEALTH_FAILED || (check->health == MCA_HEALTH_BAD && at_deadline))
            mca_findings_refuse(findings, MCA_ERROR_HEALTH_CHECK_FAILED, "after the update, %s %s",
                                check->name, check->detail);
        else if (at_deadline)
            mca_findings_warn(findings, "at the health deadline, %s %s", check->name, check->detail);
    }
    return NULL;
}
