#include "policy/plan/reserved.h"

#include "common/paths.h"
#include "policy/node/certificates.h"

const char *const mca_reserved_paths[] = {MCA_CURRENT_CONFIG,
                                          MCA_CURRENT_IMAGE,
                                          MCA_ORIGINALS_DIR,
                                          MCA_STAMPS_DIR,
                                          MCA_LEDGER,
                                          MCA_STATE_DIR,
                                          MCA_FORCE_FILE,
                                          MCA_CERTIFICATES_RECORD,
                                          NULL};

gboolean
mca_reserved_is_hit(const char *reserved, const char *path, McaInodeType type)
{
    return mca_path_is_within(path, reserved) ||
           (type != MCA_INODE_DIRECTORY && mca_path_is_within(reserved, path));
}
