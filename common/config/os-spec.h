/* What a deployment is made of: as a config wants it, or as a back end finds it. */
#pragma once

#include <glib.h>

#define MCA_KERNEL_DEFAULT "default"
#define MCA_KERNEL_REALTIME "realtime"
#define MCA_KERNEL_64K_PAGES "64k-pages"

typedef struct {
    char *image;            /* wanted: NULL keeps the booted base OS; found: NULL if it came from no image */
    char *extensions_image; /* or NULL */
    char *image_digest;     /* for each of the two that is named by a tag, where that tag led; or NULL */
    char *extensions_digest;
    char *deployment;  /* wanted: one whose OS this is, for use if it is still there; or NULL */
    char *stream;      /* for people to read, or NULL */
    char *kernel_type; /* one of the three above */
    GStrv extensions;  /* sorted, without repeats, never NULL */
    GStrv kargs;       /* never NULL; towards a back end, the whole command line but for ostree= */
} McaOsSpec;

/* No image, the default kernel and empty lists. */
McaOsSpec *mca_os_spec_new(void);
McaOsSpec *mca_os_spec_copy(const McaOsSpec *spec);
void mca_os_spec_free(McaOsSpec *spec);

/* What a message calls the stream of @spec. */
const char *mca_os_spec_describe_stream(const McaOsSpec *spec);

/* Both go by digest and by name only where neither has one. */
gboolean mca_os_spec_same_image(const McaOsSpec *a, const McaOsSpec *b);
gboolean mca_os_spec_same_extensions_image(const McaOsSpec *a, const McaOsSpec *b);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaOsSpec, mca_os_spec_free)
