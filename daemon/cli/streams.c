/* mcagent streams. It writes nothing but temporary space. The report is made as JSON, and the text from that.
 */
#include "common/image/image-ref.h"
#include "common/text.h"
#include "daemon/cli/cli.h"
#include "daemon/cli/print.h"
#include "daemon/cli/table.h"
#include "daemon/source/cluster-objects.h"
#include "daemon/source/discovery.h"
#include "daemon/source/manifest-files.h"
#include "daemon/source/stream-offer.h"
#include "policy/render/render.h"

#include <stdio.h>

static json_t *
describe_os(const char *stream, const char *image)
{
    return json_pack("{s:s?, s:s?}", "stream", stream, "image", image);
}

static McaOsStatus *
query_os(const McaSource *source, McaFindings *findings)
{
    McaHost *host = source->host;
    g_autoptr(GError) error = NULL;
    McaOsStatus *status = mca_host_use_backend(host, source->settings->backend, &error) && host->os != NULL
                              ? host->os->class->query(host->os, &error)
                              : NULL;
    if (error != NULL)
        mca_findings_warn(findings, "the booted OS is given as the last pass found it: %s", error->message);
    return status;
}

static json_t *
describe_booted(const McaSource *source, const McaCatalog *catalog, McaFindings *findings)
{
    g_autoptr(McaOsStatus) os = query_os(source, findings);
    g_autoptr(McaState) state = mca_state_load(source->host->disk, NULL);
    const McaIdentity *stored = state != NULL ? &state->current : &(McaIdentity){0};
    const char *image = os != NULL ? os->booted->spec->image : stored->image;
    const char *known =
        os == NULL || mca_image_ref_same(image, stored->image) ? stored->stream : os->booted->spec->stream;
    const char *listed = catalog != NULL ? mca_catalog_name_image(catalog, image, known) : NULL;

    /* An earlier release's image is no longer listed, but is still of its stream. */
    return describe_os(listed != NULL ? listed : known, image);
}

static void
add_choice(json_t *report, const McaCatalog *catalog, const McaOsChoice *choice, const char *layered_image)
{
    const char *image = json_string_value(choice->image);

    json_object_set_new(report, "desired",
                        describe_os(choice->pinned_by == NULL ? choice->stream : NULL,
                                    layered_image != NULL ? layered_image : image));
    if (choice->pinned_by != NULL)
        json_object_set_new(
            report, "pin",
            json_pack(
                "{s:s, s:s?, s:o}", "config", choice->pinned_by, "image", image, "otherwise",
                describe_os(choice->stream,
                            mca_json_get_string(mca_catalog_find(catalog, choice->stream), "osImage"))));
}

static void
add_desired(json_t *report, const McaSource *source, const McaManifests *manifests, const McaCatalog *catalog,
            const char *pool, McaFindings *findings)
{
    if (!mca_source_is_cluster(source) || mca_source_is_self_rollout(source)) {
        g_autoptr(McaOsChoice) choice = mca_render_choose_os(manifests, catalog, pool, findings);
        add_choice(report, catalog, choice, NULL);
        return;
    }

    g_autoptr(McaRequest) request = mca_source_read(source);
    const McaTarget *target = request->target != NULL ? request->target : request->sound_part;
    if (target == NULL) {
        mca_findings_add_all(findings, request->findings);
        return;
    }
    g_autoptr(McaOsChoice) choice = mca_streams_recognize(catalog, target->config);
    add_choice(report, catalog, choice, target->layered_image);
}

static gboolean
names_stream(const json_t *report, const char *path, const char *name)
{
    return g_strcmp0(mca_json_get_string(report, path), name) == 0;
}

static json_t *
describe_stream(const json_t *report, const json_t *stream, McaDiscovery *discovery, McaFindings *findings)
{
    const char *name = mca_json_get_string(stream, "name");
    const char *image = mca_json_get_string(stream, "osImage");
    const char *extensions_image = mca_json_get_string(stream, "osExtensionsImage");
    g_autoptr(GError) no_version = NULL;
    g_autoptr(GError) no_offer = NULL;
    g_autofree char *version = mca_discovery_read_version(discovery, image, &no_version);
    g_autoptr(McaStreamOffer) offer =
        mca_stream_offer_read(name, extensions_image, mca_discovery_get_host(discovery), &no_offer);

    if (no_version != NULL)
        mca_findings_warn(findings, "the version of stream %s is unknown: %s", name, no_version->message);
    if (no_offer != NULL)
        mca_findings_warn(findings, "the extensions and kernels of stream %s are unknown: %s", name,
                          no_offer->message);
    return json_pack(
        "{s:s, s:s?, s:s, s:s?, s:o?, s:o?, s:b, s:b, s:b}", "name", name, "version", version, "image", image,
        "extensionsImage", extensions_image, "extensions",
        offer != NULL ? mca_json_from_strv((const char *const *)offer->extensions) : NULL, "kernels",
        offer != NULL ? mca_json_from_strv((const char *const *)offer->kernels) : NULL, "default",
        names_stream(report, "default", name), "booted", names_stream(report, "booted.stream", name),
        "desired", names_stream(report, "desired.stream", name));
}

static json_t *
make_report(const McaSource *source, McaFindings *findings)
{
    g_autofree char *pool = NULL;
    g_autoptr(McaManifests) manifests =
        mca_source_is_self_rollout(source) ? mca_cluster_objects_load(source, &pool, findings)
        : mca_source_is_cluster(source)    ? mca_source_load_cluster_streams(source, findings)
                                           : mca_manifest_files_load(source, FALSE, findings);
    g_autoptr(McaDiscovery) discovery = manifests != NULL ? mca_discovery_new(source, manifests) : NULL;
    g_autoptr(McaCatalog) catalog = discovery != NULL ? mca_discovery_run(discovery, findings) : NULL;
    json_t *report =
        json_pack("{s:[], s:s?, s:o, s:o, s:n}", "streams", "default",
                  catalog != NULL ? json_string_value(catalog->default_name) : NULL, "booted",
                  describe_booted(source, catalog, findings), "desired", describe_os(NULL, NULL), "pin");
    size_t i;
    json_t *stream;

    if (catalog == NULL)
        return report;
    add_desired(report, source, manifests, catalog, pool != NULL ? pool : source->settings->pool, findings);
    json_array_foreach (catalog->streams, i, stream)
        json_array_append_new(json_object_get(report, "streams"),
                              describe_stream(report, stream, discovery, findings));
    return report;
}

static void
print_json(json_t *report, const McaFindings *findings)
{
    g_autoptr(McaState) state = mca_state_new();
    mca_findings_add_all(state->findings, findings);
    g_autoptr(json_t) usual = mca_state_to_report(state, 0);

    json_object_set(report, "problems", json_object_get(usual, "problems"));
    json_object_set(report, "warnings", json_object_get(usual, "warnings"));
    mca_print_json(report);
}

/* A string, or a list of them, fit for a terminal. */
static char *
show(const json_t *object, const char *path)
{
    json_t *value = mca_json_get(object, path);
    if (!json_is_array(value))
        return mca_text_printable(value != NULL ? json_string_value(value) : "unknown");

    g_auto(GStrv) names = mca_json_to_strv(value);
    g_autofree char *joined = g_strjoinv(",", names);
    return mca_text_printable(names[0] != NULL ? joined : "-");
}

static void
add_row(GPtrArray *cells, const json_t *stream)
{
    static const char *const marks[] = {"default", "booted", "desired"};
    g_autoptr(json_t) row = json_pack("{s:[]}", "marks");

    for (gsize i = 0; i < G_N_ELEMENTS(marks); i++)
        if (json_is_true(json_object_get(stream, marks[i])))
            json_array_append_new(json_object_get(row, "marks"), json_string(marks[i]));
    g_ptr_array_add(cells, show(stream, "name"));
    g_ptr_array_add(cells, show(stream, "version"));
    g_ptr_array_add(cells, show(row, "marks"));
    g_ptr_array_add(cells, show(stream, "kernels"));
    g_ptr_array_add(cells, show(stream, "extensions"));
}

static void
print_table(const json_t *streams)
{
    static const char *const titles[] = {"STREAM", "VERSION", "STATUS", "KERNELS", "EXTENSIONS", NULL};
    g_autoptr(GPtrArray) cells = g_ptr_array_new_with_free_func(g_free);
    size_t i;
    json_t *stream;

    json_array_foreach (streams, i, stream)
        add_row(cells, stream);
    mca_table_print(titles, cells);
}

/* Prints nothing, and returns FALSE, if there is no such value. */
static gboolean
print_field(const char *label, const char *lead, const json_t *object, const char *path)
{
    if (mca_json_get(object, path) == NULL)
        return FALSE;

    g_autofree char *value = show(object, path);
    printf("%-11s%s%s\n", label, lead, value);
    return TRUE;
}

static void
print_os(const char *label, const json_t *os, const char *for_neither)
{
    gboolean named = print_field(label, "stream ", os, "stream");
    if (!print_field(named ? "" : label, "image ", os, "image") && !named && for_neither != NULL)
        printf("%-11s%s\n", label, for_neither);
}

static void
print_text(const json_t *report, const McaFindings *findings)
{
    json_t *streams = json_object_get(report, "streams");
    size_t i;
    json_t *stream;

    if (json_array_size(streams) > 0)
        print_table(streams);
    else
        puts(mca_findings_ok(findings) ? "The source has no streams." : "The streams are unknown.");
    json_array_foreach (streams, i, stream) {
        putchar('\n');
        print_field("Stream:", "", stream, "name");
        print_field("", "image ", stream, "image");
        print_field("", "extensions ", stream, "extensionsImage");
    }

    putchar('\n');
    print_os("Booted:", json_object_get(report, "booted"), "no known image");
    print_os("Desired:", json_object_get(report, "desired"),
             mca_findings_ok(findings) ? "whatever is booted" : "unknown");
    print_field("Pinned:", "by MachineConfig ", report, "pin.config");
    print_os("Otherwise:", mca_json_get(report, "pin.otherwise"), NULL);
    mca_print_findings(findings);
}

int
mca_command_streams(const McaInvocation *invocation)
{
    g_autoptr(McaFindings) findings = mca_findings_new();
    g_autoptr(json_t) report = make_report(&invocation->source, findings);

    if (invocation->flags.json)
        print_json(report, findings);
    else
        print_text(report, findings);
    return mca_findings_ok(findings) ? MCA_EXIT_SUCCESS : MCA_EXIT_FAILURE;
}
