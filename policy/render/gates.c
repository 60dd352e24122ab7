#include "policy/render/gates.h"

static const McaField spec_fields[] = {
    {"featureSet", MCA_FIELD_STRING},
    {"customNoUpgrade", MCA_FIELD_OBJECT},
    {NULL},
};

static const McaField gate_fields[] = {{"name", MCA_FIELD_STRING}, {NULL}};

static const McaField entry_fields[] = {
    {"version", MCA_FIELD_STRING},
    {"enabled", MCA_FIELD_OBJECTS, gate_fields},
    {"disabled", MCA_FIELD_OBJECTS, gate_fields},
    {NULL},
};

static const McaField status_fields[] = {
    {"conditions", MCA_FIELD_OBJECTS},
    {"featureGates", MCA_FIELD_OBJECTS, entry_fields},
    {NULL},
};

static json_t *
choose_entry(const json_t *entries, const char *version, const json_t *object, const McaReading *reading)
{
    size_t i;
    json_t *entry;

    if (version == NULL && json_array_size(entries) == 1)
        return json_array_get(entries, 0);
    json_array_foreach (entries, i, entry)
        if (version != NULL && g_strcmp0(mca_json_get_string(entry, "version"), version) == 0)
            return entry;

    if (entries == NULL)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, object, NULL,
                           "status.featureGates is empty, and spec is not consulted; list the gates there, "
                           "under enabled and disabled");
    else if (version != NULL)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, entries, object,
                           "status.featureGates has no entry for the release's version, %s; add one",
                           version);
    else
        mca_reading_refuse(
            reading, MCA_ERROR_INVALID_MANIFEST, entries, object,
            "status.featureGates has %zu entries, and no manifest gives the release's version; "
            "keep one, or add a ClusterVersion with status.desired.version",
            json_array_size(entries));
    return NULL;
}

static void
add_gates(json_t *gates, const json_t *list, gboolean on, const McaReading *reading)
{
    size_t i;
    json_t *gate;

    json_array_foreach (list, i, gate) {
        const char *name = mca_json_get_string(gate, "name");
        if (name == NULL)
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, gate, list,
                               "a gate in status.featureGates has no name; write name: GATE");
        else if (json_object_get(gates, name) == json_boolean(!on))
            mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, gate, list,
                               "gate %s is both enabled and disabled; keep one", name);
        else
            json_object_set_new(gates, name, json_boolean(on));
    }
}

json_t *
mca_gates_read(const McaGeneration *generation, json_t *object)
{
    const McaReading *reading = generation->reading;
    json_decref(mca_object_read_spec(object, spec_fields, reading));
    g_autoptr(json_t) status = mca_object_read_status(object, status_fields, reading);
    json_t *entry =
        choose_entry(json_object_get(status, "featureGates"), generation->release_version, object, reading);
    json_t *gates = json_object();

    add_gates(gates, json_object_get(entry, "enabled"), TRUE, reading);
    add_gates(gates, json_object_get(entry, "disabled"), FALSE, reading);
    return gates;
}
