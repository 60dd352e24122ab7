#include "daemon/os/os.h"

void
mca_os_free(McaOs *os)
{
    os->class->free(os);
}

void
mca_deployment_free(McaDeployment *deployment)
{
    g_free(deployment->id);
    g_clear_pointer(&deployment->spec, mca_os_spec_free);
    g_free(deployment->kernel_release);
    g_free(deployment->origin_image);
    g_free(deployment);
}

void
mca_os_status_free(McaOsStatus *status)
{
    g_clear_pointer(&status->booted, mca_deployment_free);
    g_clear_pointer(&status->staged, mca_deployment_free);
    g_free(status->default_id);
    g_free(status);
}
