#include "common/update/wait.h"

#include "common/update/change.h"

static const char *const reason_names[] = {"none", "policy", "pause", "window", "inhibitor", "slot", NULL};

void
mca_wait_encode(const McaWait *wait, json_t *object)
{
    g_autoptr(GDateTime) until = wait->until != 0 ? g_date_time_new_from_unix_utc(wait->until) : NULL;
    g_autofree char *text = until != NULL ? g_date_time_format_iso8601(until) : NULL;

    json_object_update_new(object,
                           json_pack("{s:s?, s:s?}", "waitReason",
                                     wait->reason != MCA_WAIT_NONE ? reason_names[wait->reason] : NULL,
                                     "waitingUntil", text));
}

McaWait
mca_wait_decode(const json_t *object)
{
    int reason = mca_names_find(reason_names, mca_json_get_string(object, "waitReason"));
    const char *text = mca_json_get_string(object, "waitingUntil");
    g_autoptr(GDateTime) until = text != NULL ? g_date_time_new_from_iso8601(text, NULL) : NULL;

    return (McaWait){MAX(reason, MCA_WAIT_NONE), until != NULL ? g_date_time_to_unix(until) : 0};
}
