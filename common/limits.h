/* Bounds on what a manifest or a host controls. Each is well above real use. */
#pragma once

#define MCA_KIB ((gsize)1024)
#define MCA_MIB (1024 * MCA_KIB)

#define MCA_MAX_MANIFEST_BYTES (64 * MCA_MIB)
#define MCA_MAX_DOCUMENT_DEPTH 64
#define MCA_MAX_DOCUMENT_VALUES 1000000      /* with YAML aliases expanded */
#define MCA_MAX_DIRECTORY_DEPTH 16           /* of subdirectories with manifests */
#define MCA_MAX_FILE_BYTES (64 * MCA_MIB)    /* a managed file once inflated, and a file that it replaces */
#define MCA_MAX_CONFIG_BYTES (128 * MCA_MIB) /* all files of one config, inflated */
#define MCA_MAX_SYMLINK_HOPS 40
#define MCA_MAX_DRIFTED_COPIES 10 /* of one path; the last is then overwritten */
#define MCA_MAX_FINDINGS 1000     /* problems in one refusal; as many warnings */
