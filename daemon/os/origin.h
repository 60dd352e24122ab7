/* What we note about a deployment in its origin file. */
#pragma once

#include "common/config/os-spec.h"

#include <ostree.h>

/* A commit, and how it was made. */
typedef struct {
    McaOsSpec *spec;
    char *commit;
    char *base;                /* the commit without our extensions and kernel */
    GPtrArray *base_refs;      /* the names of the refs that cache the OS image */
    GPtrArray *extension_refs; /* and the extensions image */
} McaBuild;

/* With a copy of @spec, no commits and no refs. */
McaBuild *mca_build_new(const McaOsSpec *spec);
void mca_build_free(McaBuild *build);

/* A deployment that we did not make is its own base. The kernel arguments are those of its boot entry. */
McaBuild *mca_origin_read(OstreeDeployment *deployment, GError **error);

/* The origin for a new deployment of @build, with a new id. While the base stays that of @booted, so does
 * what its origin says for other tools. */
GKeyFile *mca_origin_new(const McaBuild *build, OstreeDeployment *booted);

/* The origin of @staged, which another program made for us, with the record of @build and a new id. */
GKeyFile *mca_origin_adopt(const McaBuild *build, OstreeDeployment *staged);

/* An origin may have been carried over to another commit, which its record then says nothing about. */
gboolean mca_origin_has_record(OstreeDeployment *deployment);

char *mca_origin_get_id(OstreeDeployment *deployment);

/* The image in rpm-ostree's own part of the origin, or NULL. */
char *mca_origin_get_image(OstreeDeployment *deployment);
gboolean mca_origin_is_ours(OstreeDeployment *deployment);

/* Sets or lifts our pin. An admin's pin stays as it is. */
gboolean mca_origin_set_pinned(OstreeSysroot *sysroot, OstreeDeployment *deployment, gboolean pinned,
                               GError **error);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(McaBuild, mca_build_free)
