/* Usage: would-start ROOT PROGRAM. Prints the agent's verdict, for test_loader.py to set against the truth.
 */
#include "common/collections.h"
#include "daemon/host/disk.h"
#include "policy/startup/loader.h"

#include <sys/utsname.h>

int
main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(McaDisk) disk = argc == 3 ? mca_disk_open(argv[1], NULL, NULL) : NULL;
    struct utsname system;
    if (disk == NULL || uname(&system) != 0)
        return 2;

    g_autoptr(GPtrArray) faults = mca_loader_list_faults(&disk->tree, argv[2], system.machine, &error);
    if (faults == NULL) {
        g_print("unknown: %s\n", error->message);
        return 0;
    }
    MCA_FOREACH (const char, fault, faults)
        g_print("%s\n", fault);
    return 0;
}
