/* The major release of an OS, spelt as in the dist tag of its packages: "el9", "fc43". Each of these
 * returns NULL if it cannot tell. */
#pragma once

#include <glib.h>

/* From the fields of os-release. */
char *mca_rpm_release_of_os(GHashTable *fields);

/* From the name of a stream, such as "rhel-9", which may be NULL. */
char *mca_rpm_release_of_stream(const char *stream);

/* From a package's [EPOCH:]VERSION-RELEASE. */
char *mca_rpm_release_of_package(const char *version);
