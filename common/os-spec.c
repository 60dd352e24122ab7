#include "common/os-spec.h"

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
    g_free(spec->stream);
    g_free(spec->kernel_type);
    g_strfreev(spec->extensions);
    g_strfreev(spec->kargs);
    g_free(spec);
}
