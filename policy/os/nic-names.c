#include "policy/os/nic-names.h"

#include "common/collections.h"

#define INTERFACES "/sys/class/net"
#define ETHERNET "1"          /* ARPHRD_ETHER */
#define RENAMED "4"           /* NET_NAME_RENAMED */
#define ADDRESS_PERMANENT "0" /* NET_ADDR_PERM */

static void
pin_free(gpointer data)
{
    McaNicPin *pin = data;
    g_free(pin->file);
    g_free(pin->contents);
    g_free(pin->argument);
    g_free(pin);
}

/* "" if it cannot be read, which is how sysfs says that an attribute does not apply. */
static char *
read_attribute(McaTree *host, const char *interface, const char *attribute)
{
    g_autofree char *path = g_build_filename(INTERFACES, interface, attribute, NULL);
    char *text = mca_tree_read_text(host, path, NULL);
    return text != NULL ? g_strstrip(text) : g_strdup("");
}

static gboolean
attribute_is(McaTree *host, const char *interface, const char *attribute, const char *value)
{
    g_autofree char *text = read_attribute(host, interface, attribute);
    return g_str_equal(text, value);
}

/* The name of the directory that a link of the interface leads to, or NULL. */
static char *
follow(McaTree *host, const char *interface, const char *link)
{
    g_autofree char *path = g_build_filename(INTERFACES, interface, link, NULL);
    g_autofree char *target = mca_tree_resolve(host, path, MCA_RESOLVE_ALL, NULL);
    g_autoptr(McaInode) inode =
        target != NULL ? mca_tree_lookup(host, target, MCA_LOOKUP_METADATA, NULL) : NULL;
    return inode != NULL && inode->type == MCA_INODE_DIRECTORY ? g_path_get_basename(target) : NULL;
}

/* The address that the interface will have when udev meets it, or NULL. A bond lends its own to its ports. */
static char *
read_permanent_address(McaTree *host, const char *interface)
{
    g_autofree char *address = attribute_is(host, interface, "addr_assign_type", ADDRESS_PERMANENT)
                                   ? read_attribute(host, interface, "address")
                                   : read_attribute(host, interface, "bonding_slave/perm_hwaddr");
    gboolean valid = g_regex_match_simple("\\A[0-9a-f]{2}(:[0-9a-f]{2}){5}\\z", address, G_REGEX_RAW, 0);
    return valid ? g_steal_pointer(&address) : NULL;
}

/* How many interfaces with a driver have @address and, unless that is NULL, @driver. */
static guint
count_alike(McaTree *host, const GPtrArray *interfaces, const char *address, const char *driver)
{
    guint count = 0;
    MCA_FOREACH (const char, interface, interfaces) {
        g_autofree char *its_driver = follow(host, interface, "device/driver");
        g_autofree char *its_address = its_driver != NULL ? read_permanent_address(host, interface) : NULL;
        count +=
            g_strcmp0(its_address, address) == 0 && (driver == NULL || g_strcmp0(its_driver, driver) == 0);
    }
    return count;
}

static gboolean
is_pinned(McaTree *host, const char *const *kargs, const char *file, const char *prefix)
{
    for (; *kargs != NULL; kargs++)
        if (g_str_has_prefix(*kargs, prefix))
            return TRUE;
    g_autofree char *path = g_build_filename(MCA_LINKS_DIRECTORY, file, NULL);
    g_autoptr(McaInode) inode = mca_tree_follow(host, path, MCA_LOOKUP_METADATA, NULL);
    return inode != NULL && inode->type != MCA_INODE_ABSENT;
}

static McaNicPin *
pin_interface(McaTree *host, const GPtrArray *interfaces, const char *name, const char *const *kargs)
{
    g_autofree char *driver = follow(host, name, "device/driver");
    /* Virtual functions come and go, and get their addresses from whoever makes them. */
    g_autofree char *parent = driver != NULL ? follow(host, name, "device/physfn") : NULL;
    if (driver == NULL || parent != NULL || !g_regex_match_simple("\\A[\\w.-]+\\z", name, G_REGEX_RAW, 0) ||
        !attribute_is(host, name, "type", ETHERNET) || !attribute_is(host, name, "name_assign_type", RENAMED))
        return NULL;

    g_autofree char *address = read_permanent_address(host, name);
    g_autofree char *file = g_strdup_printf("98-nmstate-%s.link", name);
    g_autofree char *prefix = g_strdup_printf("ifname=%s:", name);
    if (address == NULL || is_pinned(host, kargs, file, prefix) ||
        count_alike(host, interfaces, address, driver) > 1)
        return NULL;

    McaNicPin *pin = g_new0(McaNicPin, 1);
    pin->file = g_steal_pointer(&file);
    pin->contents =
        g_strdup_printf("# mcagent wrote this to keep the name across a major release of the OS.\n"
                        "[Match]\nMACAddress=%s\nDriver=%s\n\n[Link]\nName=%s\n",
                        address, driver, name);
    if (count_alike(host, interfaces, address, NULL) == 1)
        pin->argument = g_strconcat(prefix, address, NULL);
    return pin;
}

GPtrArray *
mca_nic_names_pin(McaTree *host, const char *const *kargs, GError **error)
{
    g_autoptr(GPtrArray) interfaces = mca_tree_list_following(host, INTERFACES, error);
    if (interfaces == NULL)
        return NULL;

    GPtrArray *pins = g_ptr_array_new_with_free_func(pin_free);
    MCA_FOREACH (const char, name, interfaces) {
        McaNicPin *pin = pin_interface(host, interfaces, name, kargs);
        if (pin != NULL)
            g_ptr_array_add(pins, pin);
    }
    return pins;
}
