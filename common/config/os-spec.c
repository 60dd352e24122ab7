#include "common/config/os-spec.h"

#include "common/image/image-ref.h"

McaOsSpec *
mca_os_spec_new(void)
{
    char *none[] = {NULL};
    return mca_os_spec_copy(
        &(McaOsSpec){.kernel_type = MCA_KERNEL_DEFAULT, .extensions = none, .kargs = none});
}

McaOsSpec *
mca_os_spec_copy(const McaOsSpec *spec)
{
    McaOsSpec *copy = g_new0(McaOsSpec, 1);
    copy->image = g_strdup(spec->image);
    copy->extensions_image = g_strdup(spec->extensions_image);
    copy->image_digest = g_strdup(spec->image_digest);
    copy->extensions_digest = g_strdup(spec->extensions_digest);
    copy->deployment = g_strdup(spec->deployment);
    copy->stream = g_strdup(spec->stream);
    copy->kernel_type = g_strdup(spec->kernel_type);
    copy->extensions = g_strdupv(spec->extensions);
    copy->kargs = g_strdupv(spec->kargs);
    return copy;
}

void
mca_os_spec_free(McaOsSpec *spec)
{
    g_free(spec->image);
    g_free(spec->extensions_image);
    g_free(spec->image_digest);
    g_free(spec->extensions_digest);
    g_free(spec->deployment);
    g_free(spec->stream);
    g_free(spec->kernel_type);
    g_strfreev(spec->extensions);
    g_strfreev(spec->kargs);
    g_free(spec);
}

const char *
mca_os_spec_describe_stream(const McaOsSpec *spec)
{
    if (spec->stream != NULL)
        return spec->stream;
    return spec->image != NULL ? spec->image : "(the booted OS)";
}

static const char *
find_digest(const char *image, const char *tag_digest)
{
    const char *own = mca_image_ref_find_digest(image);
    return own != NULL ? own : tag_digest;
}

static gboolean
same(const char *a, const char *a_digest, const char *b, const char *b_digest)
{
    a_digest = find_digest(a, a_digest);
    b_digest = find_digest(b, b_digest);
    return a_digest != NULL || b_digest != NULL ? g_strcmp0(a_digest, b_digest) == 0
                                                : mca_image_ref_same(a, b);
}

gboolean
mca_os_spec_same_image(const McaOsSpec *a, const McaOsSpec *b)
{
    return same(a->image, a->image_digest, b->image, b->image_digest);
}

gboolean
mca_os_spec_same_extensions_image(const McaOsSpec *a, const McaOsSpec *b)
{
    return same(a->extensions_image, a->extensions_digest, b->extensions_image, b->extensions_digest);
}
