#include "daemon/rollout/lease.h"

#include "common/collections.h"
#include "common/update/change.h"

#define PREFIX "mcagent/"
#define HOLDER_LABEL PREFIX "holder"
#define CONTROL_PLANE "control-plane"
#define HASH_DIGITS 32

static const char *const role_names[] = {"leader", "slot", "halt", NULL};

static const char *
get_note(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(mca_json_get(object, "metadata.annotations"), key));
}

static guint
to_number(const char *text)
{
    guint64 number = 0;
    if (text != NULL)
        g_ascii_string_to_unsigned(text, 10, 0, G_MAXINT, &number, NULL);
    return number;
}

static gint64
to_time_us(const char *text)
{
    g_autoptr(GDateTime) time = text != NULL ? g_date_time_new_from_iso8601(text, NULL) : NULL;
    return time != NULL ? g_date_time_to_unix(time) * G_USEC_PER_SEC + g_date_time_get_microsecond(time) : 0;
}

gpointer
mca_lease_from_json(json_t *object, gpointer unused)
{
    const char *name = mca_json_get_string(object, "metadata.name");
    const char *version = mca_json_get_string(object, "metadata.resourceVersion");
    const char *label =
        json_string_value(json_object_get(mca_json_get(object, "metadata.labels"), MCA_LEASE_ROLE_LABEL));
    int role = label != NULL ? mca_names_find(role_names, label) : -1;
    if (name == NULL || version == NULL || role < 0)
        return NULL;

    const char *pool = get_note(object, PREFIX "pool");
    const McaGoal goal = {get_note(object, PREFIX "config"), get_note(object, PREFIX "image")};
    const char *holder = mca_json_get_string(object, "spec.holderIdentity");
    guint index = g_str_equal(name, CONTROL_PLANE) ? MCA_SLOT_CONTROL_PLANE
                                                   : to_number(get_note(object, PREFIX "index"));
    McaLease *lease = g_rc_box_new(McaLease);

    json_object_del(json_object_get(object, "metadata"), "managedFields");
    *lease = (McaLease){
        .role = role,
        .name = name,
        .version = version,
        .holder = holder,
        .slot = {pool, index, holder != NULL ? get_note(object, PREFIX "uid") : NULL, goal},
        .halt = {pool, goal, get_note(object, PREFIX "retry"), holder, get_note(object, PREFIX "reason")},
        .renewed_us = to_time_us(mca_json_get_string(object, "spec.renewTime")),
        .timeout_s = json_integer_value(mca_json_get(object, "spec.leaseDurationSeconds")),
        .lookers = to_number(get_note(object, PREFIX "lookers")),
        .object = json_incref(object),
    };
    return lease;
}

gpointer
mca_lease_ref(gconstpointer lease, gpointer unused)
{
    return g_rc_box_acquire((gpointer)lease);
}

static void
clear(gpointer lease)
{
    json_decref(((McaLease *)lease)->object);
}

void
mca_lease_unref(gpointer lease)
{
    g_rc_box_release_full(lease, clear);
}

void
mca_leases_sort_into(GPtrArray *leases, McaFleet *fleet)
{
    MCA_FOREACH (McaLease, lease, leases) {
        if (lease->role == MCA_LEASE_SLOT)
            g_ptr_array_add(fleet->slots, &lease->slot);
        else if (lease->role == MCA_LEASE_HALT)
            g_ptr_array_add(fleet->halts, &lease->halt);
    }
}

/* A Node's name may be too long for a label. */
static char *
hash(const char *text)
{
    char *digits = g_compute_checksum_for_string(G_CHECKSUM_SHA256, text, -1);
    digits[HASH_DIGITS] = '\0';
    return digits;
}

char *
mca_lease_select_holder(const char *name)
{
    g_autofree char *digits = hash(name);
    return g_strconcat(HOLDER_LABEL "=", digits, NULL);
}

char *
mca_lease_name_leader(const char *pool)
{
    return g_strconcat(pool, ".leader", NULL);
}

/* Takes @notes. */
static json_t *
make(const char *name, McaLeaseRole role, const char *holder, json_t *notes)
{
    g_autofree char *label = role == MCA_LEASE_SLOT && holder != NULL ? hash(holder) : NULL;
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = holder != NULL ? g_date_time_format(now, "%FT%T.%fZ") : NULL;

    return json_pack("{s:s, s:s, s:{s:s, s:{s:s, s:s*}, s:o}, s:{s:s*, s:s*}}", "apiVersion",
                     "coordination.k8s.io/v1", "kind", "Lease", "metadata", "name", name, "labels",
                     MCA_LEASE_ROLE_LABEL, role_names[role], HOLDER_LABEL, label, "annotations", notes,
                     "spec", "holderIdentity", holder, role == MCA_LEASE_LEADER ? "renewTime" : "acquireTime",
                     time);
}

json_t *
mca_lease_make_leader(const char *pool, const char *holder, guint timeout_s, guint lookers)
{
    g_autofree char *name = mca_lease_name_leader(pool);
    json_t *object =
        make(name, MCA_LEASE_LEADER, holder,
             json_pack("{s:s, s:o}", PREFIX "pool", pool, PREFIX "lookers", json_sprintf("%u", lookers)));

    json_object_set_new(json_object_get(object, "spec"), "leaseDurationSeconds", json_integer(timeout_s));
    return object;
}

json_t *
mca_lease_make_slot(const char *pool, guint index, const McaMember *holder)
{
    gboolean numbered = index != MCA_SLOT_CONTROL_PLANE;
    g_autofree char *name = numbered ? g_strdup_printf("%s.slot-%u", pool, index) : g_strdup(CONTROL_PLANE);
    const McaMember nobody = {0};

    if (holder == NULL)
        holder = &nobody;
    return make(name, MCA_LEASE_SLOT, holder->name,
                json_pack("{s:s*, s:o*, s:s*, s:s*, s:s*}", PREFIX "pool", pool, PREFIX "index",
                          numbered ? json_sprintf("%u", index) : NULL, PREFIX "uid", holder->uid,
                          PREFIX "config", holder->desired.config, PREFIX "image", holder->desired.image));
}

/* It is named for what it halts, so that no halt replaces another, and the first reason stands. */
json_t *
mca_lease_make_halt(const McaHalt *halt)
{
    g_autofree char *key = g_strjoin("\n", halt->goal.config,
                                     halt->goal.image != NULL ? halt->goal.image : "", halt->retry, NULL);
    g_autofree char *digits = hash(key);
    g_autofree char *name = g_strconcat(halt->pool, ".halt-", digits, NULL);

    return make(name, MCA_LEASE_HALT, halt->node,
                json_pack("{s:s, s:s, s:s*, s:s*, s:s*}", PREFIX "pool", halt->pool, PREFIX "config",
                          halt->goal.config, PREFIX "image", halt->goal.image, PREFIX "retry", halt->retry,
                          PREFIX "reason", halt->reason));
}

McaApiRequest *
mca_lease_swap(McaApi *api, const McaLease *seen, json_t *object, McaResponseFunc done, gpointer data)
{
    if (seen == NULL)
        return mca_api_send(api, &(McaApiCall){"POST", MCA_LEASES_PATH, object}, done, data);

    /* Without the UID, the server would take this for a new Lease if the old one has been deleted. */
    g_autofree char *path = mca_api_locate(MCA_LEASES_PATH, seen->name, NULL);
    json_object_update_new(json_object_get(object, "metadata"),
                           json_pack("{s:s, s:s, s:s*}", "name", seen->name, "resourceVersion", seen->version,
                                     "uid", mca_json_get_string(seen->object, "metadata.uid")));
    return mca_api_send(api, &(McaApiCall){"PUT", path, object}, done, data);
}

McaApiRequest *
mca_lease_delete(McaApi *api, const McaLease *seen, McaResponseFunc done, gpointer data)
{
    g_autofree char *path = mca_api_locate(MCA_LEASES_PATH, seen->name, NULL);
    g_autoptr(json_t) options = json_pack("{s:{s:s}}", "preconditions", "resourceVersion", seen->version);
    return mca_api_send(api, &(McaApiCall){"DELETE", path, options}, done, data);
}
