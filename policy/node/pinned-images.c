#include "policy/node/pinned-images.h"

#include "common/collections.h"
#include "common/image/image-ref.h"
#include "common/names.h"

static const McaField image_fields[] = {{"name", MCA_FIELD_STRING}, {NULL}};
static const McaField spec_fields[] = {{"pinnedImages", MCA_FIELD_OBJECTS, image_fields}, {NULL}};

static void
set_free(gpointer data)
{
    McaPinnedSet *set = data;
    g_free(set->name);
    g_strfreev(set->images);
    g_free(set->fault);
    g_free(set);
}

/* Takes @images. A set in a file has no generation. */
static void
add_set(GPtrArray *sets, const char *name, const json_t *generation, GStrv images, const char *fault)
{
    McaPinnedSet *set = g_new(McaPinnedSet, 1);
    *set = (McaPinnedSet){g_strdup(name), MAX(json_integer_value(generation), 1), images, g_strdup(fault)};
    g_ptr_array_add(sets, set);
}

GStrv
mca_pinned_sets_list_names(const McaManifests *manifests, const char *const *pools)
{
    g_autoptr(GHashTable) names = mca_names_new(NULL);
    size_t i;
    json_t *item;

    for (; *pools != NULL; pools++) {
        const json_t *pool = mca_manifests_find(manifests, MCA_OBJECT_POOL, *pools);
        json_array_foreach (mca_json_get(pool, "spec.pinnedImageSets"), i, item)
            if (mca_json_get_string(item, "name") != NULL)
                g_hash_table_add(names, g_strdup(mca_json_get_string(item, "name")));
    }
    return mca_names_to_strv(names);
}

/* What passes can stand in an argument, and between TOML's quotes. */
static gboolean
is_pinnable(const char *image)
{
    g_autoptr(McaImageRef) ref = image != NULL ? mca_image_ref_parse(image, NULL) : NULL;
    return ref != NULL && !mca_image_ref_is_layout(ref) && ref->digest != NULL && g_ascii_isalnum(image[0]) &&
           image[strspn(image, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-/:@")] == '\0';
}

static GStrv
read_images(json_t *object, const McaReading *reading)
{
    g_autoptr(json_t) spec = mca_object_read_spec(object, spec_fields, reading);
    g_autoptr(GHashTable) images = mca_names_new(NULL);
    json_t *list = json_object_get(spec, "pinnedImages");

    if (json_array_size(list) == 0 || json_array_size(list) > MCA_MAX_PINNED_IMAGES)
        mca_reading_refuse(reading, MCA_ERROR_INVALID_MANIFEST, list, spec,
                           "spec.pinnedImages has %zu images; list from 1 to %d", json_array_size(list),
                           MCA_MAX_PINNED_IMAGES);
    for (size_t i = 0; i < MIN(json_array_size(list), MCA_MAX_PINNED_IMAGES); i++) {
        const char *image = mca_json_get_string(json_array_get(list, i), "name");
        if (is_pinnable(image))
            g_hash_table_add(images, g_strdup(image));
        else
            mca_reading_refuse(
                reading, MCA_ERROR_INVALID_MANIFEST, json_array_get(list, i), NULL,
                "spec.pinnedImages[%zu].name is no image by digest; write HOST/PATH@sha256:DIGITS", i);
    }
    return mca_names_to_strv(images);
}

static void
read_set(GPtrArray *sets, json_t *object, McaPlaces *places, McaFindings *findings)
{
    g_autoptr(McaFindings) own = mca_findings_new();
    GStrv images = read_images(object, &(McaReading){places, own});

    add_set(sets, mca_object_get_name(object), mca_json_get(object, "metadata.generation"), images,
            mca_findings_ok(own) ? NULL : ((GError *)own->problems->pdata[0])->message);
    MCA_FOREACH (const char, warning, own->warnings)
        mca_findings_warn(findings, "%s", warning);
    MCA_FOREACH (const GError, problem, own->problems)
        mca_findings_warn(findings, "%s", problem->message);
}

GPtrArray *
mca_pinned_sets_read(const McaManifests *manifests, const char *const *pools, McaFindings *findings)
{
    g_auto(GStrv) names = mca_pinned_sets_list_names(manifests, pools);
    GPtrArray *sets = g_ptr_array_new_with_free_func(set_free);

    for (GStrv name = names; *name != NULL; name++) {
        json_t *object = mca_manifests_find(manifests, MCA_OBJECT_PINNED_IMAGE_SET, *name);
        if (object == NULL)
            mca_findings_warn(findings,
                              "there is no PinnedImageSet %s; create it, or take it out of the pool's "
                              "spec.pinnedImageSets",
                              *name);
        else if (sets->len == MCA_MAX_PINNED_SETS)
            mca_findings_warn(findings,
                              "the node has more than %d PinnedImageSets, and the rest are left out; "
                              "join some",
                              MCA_MAX_PINNED_SETS);
        else
            read_set(sets, object, manifests->places, findings);
    }
    return sets;
}

GBytes *
mca_pinned_sets_serialize(const GPtrArray *sets)
{
    g_autoptr(json_t) list = json_array();

    MCA_FOREACH (const McaPinnedSet, set, sets)
        json_array_append_new(list, json_pack("{s:s, s:I, s:o, s:s?}", "name", set->name, "generation",
                                              (json_int_t)set->generation, "images",
                                              mca_json_from_strv((const char *const *)set->images), "fault",
                                              set->fault));
    return mca_json_dump(list, JSON_COMPACT);
}

GPtrArray *
mca_pinned_sets_parse(GBytes *bytes)
{
    g_autoptr(json_t) list = bytes != NULL ? mca_json_load(bytes, NULL) : NULL;
    GPtrArray *sets = g_ptr_array_new_with_free_func(set_free);
    size_t i;
    json_t *item;

    json_array_foreach (list, i, item) {
        g_auto(GStrv) images = mca_json_to_strv(json_object_get(item, "images"));
        gboolean sound = mca_json_get_string(item, "name") != NULL;
        for (GStrv image = images; *image != NULL; image++)
            sound &= is_pinnable(*image);
        if (sound)
            add_set(sets, mca_json_get_string(item, "name"), json_object_get(item, "generation"),
                    g_steal_pointer(&images), mca_json_get_string(item, "fault"));
    }
    return sets;
}

GBytes *
mca_pinned_sets_format_drop_in(const GPtrArray *sets)
{
    g_autoptr(GHashTable) images = mca_names_new(NULL);

    MCA_FOREACH (const McaPinnedSet, set, sets)
        for (GStrv image = set->images; *image != NULL; image++)
            g_hash_table_add(images, g_strdup(*image));
    if (g_hash_table_size(images) == 0)
        return NULL;

    g_autoptr(GPtrArray) sorted = mca_table_sorted_keys(images);
    GString *text = g_string_new(MCA_PINS_HEADER "[crio.image]\npinned_images = [\n");
    MCA_FOREACH (const char, image, sorted)
        g_string_append_printf(text, "  \"%s\",\n", image);
    return g_string_free_to_bytes(g_string_append(text, "]\n"));
}
