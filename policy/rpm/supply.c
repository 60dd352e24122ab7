#include "policy/rpm/supply.h"

#include "common/collections.h"
#include "policy/rpm/release.h"

typedef struct {
    const char *noun;
    const char *cure;
    McaError unavailable;
    McaError mismatch;
    GStrv (*list)(const McaRpmSupply *supply);
} Kind;

void
mca_rpm_package_free(McaRpmPackage *package)
{
    g_free(package->name);
    g_free(package->version);
    g_free(package->architecture);
    g_free(package);
}

char *
mca_rpm_supply_guess_release(const GPtrArray *packages)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char *best = NULL;
    guint most = 0;
    MCA_FOREACH (const McaRpmPackage, package, packages) {
        char *release = mca_rpm_release_of_package(package->version);
        if (release == NULL)
            continue;
        guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, release)) + 1;
        if (count > most) {
            most = count;
            mca_string_set(&best, release);
        }
        g_hash_table_insert(counts, release, GUINT_TO_POINTER(count));
    }
    return best;
}

static gboolean
fits(const McaRpmSupply *supply, const McaRpmPackage *package)
{
    g_autofree char *release = mca_rpm_release_of_package(package->version);
    return (g_str_equal(package->architecture, supply->machine) ||
            g_str_equal(package->architecture, "noarch")) &&
           (release == NULL || supply->release == NULL || g_str_equal(release, supply->release));
}

/* The package @name that fits, or else any of that name. */
static const McaRpmPackage *
find(const McaRpmSupply *supply, const char *name)
{
    const McaRpmPackage *found = NULL;
    if (supply->packages == NULL)
        return NULL;
    MCA_FOREACH (const McaRpmPackage, package, supply->packages)
        if (g_str_equal(package->name, name) && (found == NULL || fits(supply, package)))
            found = package;
    return found;
}

gboolean
mca_rpm_supply_has(const McaRpmSupply *supply, const char *name)
{
    const McaRpmPackage *package = find(supply, name);
    return package != NULL && fits(supply, package);
}

static gboolean
has_all(const McaRpmSupply *supply, const McaRpmEntry *entry)
{
    MCA_FOREACH (const char, name, entry->required)
        if (!mca_rpm_supply_has(supply, name))
            return FALSE;
    return TRUE;
}

static gboolean
suits_machine(const McaRpmSupply *supply, const char *kernel_type)
{
    return !g_str_equal(kernel_type, MCA_KERNEL_64K_PAGES) || g_str_equal(supply->machine, "aarch64");
}

GStrv
mca_rpm_supply_list_extensions(const McaRpmSupply *supply)
{
    g_autoptr(GStrvBuilder) offered = g_strv_builder_new();
    g_autoptr(GPtrArray) names = mca_table_sorted_keys(supply->table->extensions);
    MCA_FOREACH (const char, name, names)
        if (has_all(supply, g_hash_table_lookup(supply->table->extensions, name)))
            g_strv_builder_add(offered, name);
    return g_strv_builder_end(offered);
}

GStrv
mca_rpm_supply_list_kernel_types(const McaRpmSupply *supply)
{
    g_autoptr(GStrvBuilder) offered = g_strv_builder_new();
    g_strv_builder_add(offered, MCA_KERNEL_DEFAULT);
    g_autoptr(GPtrArray) names = mca_table_sorted_keys(supply->table->kernels);
    MCA_FOREACH (const char, name, names)
        if (!g_str_equal(name, MCA_KERNEL_DEFAULT) && suits_machine(supply, name) &&
            has_all(supply, g_hash_table_lookup(supply->table->kernels, name)))
            g_strv_builder_add(offered, name);
    return g_strv_builder_end(offered);
}

static gboolean
refuse(const McaRpmSupply *supply, const Kind *kind, McaError code, const char *name, const char *reason,
       McaFindings *findings)
{
    g_auto(GStrv) names = kind->list(supply);
    g_autofree char *offered = names[0] != NULL ? g_strjoinv(", ", names) : g_strdup("no extensions");
    gboolean mismatch = code == kind->mismatch;
    return mca_findings_refuse(findings, code, "%s %s %s stream %s: %s; the stream offers %s; %s, or %s",
                               kind->noun, name, mismatch ? "does not fit" : "is not available in",
                               supply->stream, reason, offered, kind->cure,
                               mismatch ? "use an extensions image that is built for this OS and host"
                                        : "choose a stream that has it");
}

static gboolean
check(const McaRpmSupply *supply, const Kind *kind, GHashTable *entries, const char *name,
      McaFindings *findings)
{
    const McaRpmEntry *entry = g_hash_table_lookup(entries, name);
    if (supply->packages == NULL)
        return refuse(supply, kind, kind->unavailable, name,
                      "there is no extensions image (baseOSExtensionsContainerImage)", findings);
    if (entry == NULL)
        return refuse(supply, kind, kind->unavailable, name,
                      "no packages are known for it (" MCA_RPM_TABLE_PATH " can name them)", findings);

    g_autoptr(GString) missing = g_string_new("");
    g_autoptr(GString) foreign = g_string_new("");
    MCA_FOREACH (const char, wanted, entry->required) {
        const McaRpmPackage *package = find(supply, wanted);
        if (package == NULL)
            g_string_append_printf(missing, "%s%s", missing->len > 0 ? ", " : "", wanted);
        else if (!fits(supply, package))
            g_string_append_printf(foreign, "%s-%s.%s, ", wanted, package->version, package->architecture);
    }
    if (foreign->len > 0) {
        g_string_prepend(foreign, "its RPM repository has ");
        g_string_append_printf(foreign, "but the OS is %s%s%s",
                               supply->release != NULL ? supply->release : "",
                               supply->release != NULL ? " on " : "for ", supply->machine);
        return refuse(supply, kind, kind->mismatch, name, foreign->str, findings);
    }
    return missing->len == 0 || refuse(supply, kind, kind->unavailable, name,
                                       g_string_prepend(missing, "its RPM repository lacks ")->str, findings);
}

static gboolean
check_kernel(const McaRpmSupply *supply, const char *type, McaFindings *findings)
{
    static const Kind kernel = {"kernel type", "change spec.kernelType", MCA_ERROR_KERNEL_TYPE_UNAVAILABLE,
                                MCA_ERROR_KERNEL_TYPE_MISMATCH, mca_rpm_supply_list_kernel_types};
    if (g_str_equal(type, MCA_KERNEL_DEFAULT))
        return TRUE;
    if (suits_machine(supply, type))
        return check(supply, &kernel, supply->table->kernels, type, findings);

    g_autofree char *reason =
        g_strconcat("it exists only for aarch64, and this host is ", supply->machine, NULL);
    return refuse(supply, &kernel, kernel.mismatch, type, reason, findings);
}

gboolean
mca_rpm_supply_check(const McaRpmSupply *supply, const McaOsSpec *spec, McaFindings *findings)
{
    static const Kind extension = {"extension", "remove it from spec.extensions",
                                   MCA_ERROR_EXTENSION_UNAVAILABLE, MCA_ERROR_EXTENSION_MISMATCH,
                                   mca_rpm_supply_list_extensions};
    gboolean ok = TRUE;
    for (char **name = spec->extensions; *name != NULL; name++)
        ok &= check(supply, &extension, supply->table->extensions, *name, findings);
    return check_kernel(supply, spec->kernel_type, findings) && ok;
}
