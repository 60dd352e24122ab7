/* The OS's part of a plan: image, kernel, extensions and kernel arguments. */
#include "common/collections.h"
#include "common/config/kargs.h"
#include "common/image/image-ref.h"
#include "policy/plan/draft.h"

static void
check_reference(McaDraft *draft, const char *image, const char *where, const char *field)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaImageRef) reference = image != NULL ? mca_image_ref_parse(image, &error) : NULL;

    if (error != NULL) {
        mca_prefix_error(&error, "%s: %s", where, field);
        mca_findings_add_error(draft->findings, error);
    }
}

/* A layered image has its extensions and its kernel built in. */
static McaOsSpec *
choose_spec(const McaTarget *target)
{
    if (target->layered_image == NULL)
        return mca_os_spec_copy(target->config->os);

    McaOsSpec *spec = mca_os_spec_new();
    spec->image = g_strdup(target->layered_image);
    g_strfreev(spec->kargs);
    spec->kargs = g_strdupv(target->config->os->kargs);
    return spec;
}

static void
note_transition(GPtrArray *changes, McaKind kind, const char *name, const char *from, const char *to)
{
    g_autofree char *detail = from != NULL && to != NULL ? g_strdup_printf("%s -> %s", from, to) : NULL;
    mca_changes_add(changes, kind, MCA_VERB_CHANGE, name, detail);
}

static void
compare_contents(GPtrArray *changes, const McaOsSpec *booted, const McaOsSpec *wanted)
{
    gboolean new_image = wanted->image != NULL && !mca_os_spec_same_image(booted, wanted);
    gboolean new_source = new_image || !mca_os_spec_same_extensions_image(booted, wanted);
    const char *const *has = (const char *const *)booted->extensions;
    const char *const *wants = (const char *const *)wanted->extensions;

    if (wanted->image == NULL && wanted->deployment != NULL && booted->image != NULL)
        mca_changes_add(changes, MCA_KIND_IMAGE, MCA_VERB_REMOVE, booted->image,
                        "the OS from before comes back");
    else if (new_image && mca_image_ref_same(booted->image, wanted->image))
        mca_changes_add(changes, MCA_KIND_IMAGE, MCA_VERB_CHANGE, wanted->image, wanted->image_digest);
    else if (new_image)
        note_transition(changes, MCA_KIND_IMAGE, wanted->image,
                        g_strcmp0(booted->stream, wanted->stream) != 0 ? booted->stream : NULL,
                        wanted->stream);
    if (!g_str_equal(booted->kernel_type, wanted->kernel_type))
        note_transition(changes, MCA_KIND_KERNEL_TYPE, wanted->kernel_type, booted->kernel_type,
                        wanted->kernel_type);
    else if (new_source && !g_str_equal(wanted->kernel_type, MCA_KERNEL_DEFAULT))
        mca_changes_add(changes, MCA_KIND_KERNEL_TYPE, MCA_VERB_CHANGE, wanted->kernel_type,
                        "from the new images");

    for (const char *const *name = wants; *name != NULL; name++) {
        if (!g_strv_contains(has, *name))
            mca_changes_add(changes, MCA_KIND_EXTENSION, MCA_VERB_ADD, *name, NULL);
        else if (new_source)
            mca_changes_add(changes, MCA_KIND_EXTENSION, MCA_VERB_CHANGE, *name, "from the new images");
    }
    for (const char *const *name = has; *name != NULL; name++)
        if (!g_strv_contains(wants, *name))
            mca_changes_add(changes, MCA_KIND_EXTENSION, MCA_VERB_REMOVE, *name, NULL);
}

/* Turns the config's own arguments in @wanted into the whole command line. */
static void
compare_kargs(McaDraft *draft, const McaOsSpec *booted, McaOsSpec *wanted)
{
    g_auto(GStrv) own = wanted->kargs;
    g_strfreev(draft->new->kargs);
    wanted->kargs =
        mca_kargs_replace((const char *const *)booted->kargs, (const char *const *)draft->old->kargs,
                          (const char *const *)own, &draft->new->kargs);
    if (g_strv_equal((const char *const *)booted->kargs, (const char *const *)wanted->kargs))
        return;

    g_autofree char *before = g_strjoinv(" ", draft->old->kargs);
    g_autofree char *after = g_strjoinv(" ", own);
    g_autofree char *detail =
        before[0] != '\0' && after[0] != '\0' ? g_strconcat("was ", before, NULL) : NULL;
    McaVerb verb = after[0] == '\0' ? MCA_VERB_REMOVE : before[0] == '\0' ? MCA_VERB_ADD : MCA_VERB_CHANGE;
    mca_changes_add(draft->plan->changes, MCA_KIND_KERNEL_ARGUMENTS, verb,
                    verb == MCA_VERB_REMOVE ? before : after, detail);
}

static void
do_without_backend(McaDraft *draft, const McaOsSpec *wanted)
{
    const McaConfig *config = draft->target->config;
    const struct {
        gboolean asked;
        const char *field;
    } parts[] = {
        {wanted->image != NULL, "osImageURL"},
        {!g_str_equal(wanted->kernel_type, MCA_KERNEL_DEFAULT), "kernelType"},
        {wanted->extensions[0] != NULL, "extensions"},
        {wanted->kargs[0] != NULL, "kernelArguments"},
    };

    for (gsize i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (parts[i].asked && draft->facts->no_os_cure != NULL)
            mca_findings_refuse(draft->findings, MCA_ERROR_OS_BACKEND_UNAVAILABLE,
                                "%s: spec.%s cannot be applied: %s", config->where, parts[i].field,
                                draft->facts->no_os_cure);
        else if (parts[i].asked)
            mca_findings_warn(draft->findings, "%s: spec.%s is skipped, since the OS back end is none",
                              config->where, parts[i].field);
    }

    g_strfreev(draft->new->kargs);
    draft->new->kargs = g_strdupv(draft->old->kargs);
}

/* A config that names no image stays on the booted stream, with its extensions; or goes back to the one that
 * it had. */
static void
fill_in_images(const McaDraft *draft, McaOsSpec *wanted)
{
    const McaOsSpec *way_back = draft->target->way_back;
    const McaOsSpec *base = way_back != NULL ? way_back : draft->facts->booted;

    mca_string_set(&wanted->deployment, way_back != NULL ? way_back->deployment : NULL);
    if (wanted->image != NULL)
        return;
    if (wanted->extensions_image == NULL) {
        mca_string_set(&wanted->extensions_image, base->extensions_image);
        mca_string_set(&wanted->extensions_digest, base->extensions_digest);
        mca_string_set(&wanted->stream, base->stream);
    }

    /* Given none, the back end goes by the image that is really booted. */
    if (way_back != NULL || draft->facts->live_image != NULL) {
        mca_string_set(&wanted->image, base->image);
        mca_string_set(&wanted->image_digest, base->image_digest);
    }
}

void
mca_draft_plan_os(McaDraft *draft)
{
    const McaConfig *config = draft->target->config;
    const McaOsSpec *booted = draft->facts->booted;
    g_autoptr(McaOsSpec) wanted = choose_spec(draft->target);

    if (booted == NULL) {
        do_without_backend(draft, wanted);
        return;
    }

    mca_string_set(&wanted->image_digest, draft->target->image_digest);
    mca_string_set(&wanted->extensions_digest, draft->target->extensions_digest);

    gboolean layered = draft->target->layered_image != NULL;
    check_reference(draft, wanted->image, layered ? "Node" : config->image_where,
                    layered ? "desiredImage" : "osImageURL");
    check_reference(draft, wanted->extensions_image, config->extensions_image_where,
                    "baseOSExtensionsContainerImage");

    fill_in_images(draft, wanted);
    compare_contents(draft->plan->changes, booted, wanted);
    compare_kargs(draft, booted, wanted);
    draft->plan->os = g_steal_pointer(&wanted);
    draft->os_unseen = mca_plan_changes_image(draft->plan) && !draft->facts->new_deployment;
}
