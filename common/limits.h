/* Bounds on what a manifest or a host controls. Each is well above real use, and docs/limits.md lists it. */
#pragma once

#include <glib.h>

#define MCA_KIB ((gsize)1024)
#define MCA_MIB (1024 * MCA_KIB)

/* All manifests of a source together, with YAML aliases expanded. */
#define MCA_MAX_MANIFEST_BYTES (64 * MCA_MIB)
#define MCA_MAX_DOCUMENTS 10000
#define MCA_MAX_DOCUMENT_VALUES 250000
#define MCA_MAX_MACHINE_CONFIGS 1000

/* One document. */
#define MCA_MAX_DOCUMENT_DEPTH 64
#define MCA_MAX_KEY_BYTES 1024
#define MCA_MAX_STRING_BYTES (2 * MCA_MIB) /* but for a file's source */
#define MCA_MAX_YAML_ANCHORS 10000
#define MCA_MAX_JSON_VALUES 500000 /* in what a server or another program wrote */

/* One config, before and after merging. */
#define MCA_MAX_FILE_BYTES (64 * MCA_MIB)    /* a managed file once inflated, and a file that it replaces */
#define MCA_MAX_CONFIG_BYTES (128 * MCA_MIB) /* all files, inflated; and all their originals */
#define MCA_MAX_ENTRIES 20000                /* files, directories, links and drop-ins; items of any list */
#define MCA_MAX_UNITS 2000
#define MCA_MAX_USERS 500 /* as many owners by name */
#define MCA_MAX_EXTENSIONS 1000
#define MCA_MAX_KARGS_BYTES (8 * MCA_KIB)
#define MCA_MAX_OBJECT_NAME_BYTES 253 /* as in Kubernetes */
#define MCA_MAX_NAME_BYTES 240        /* this and the next leave room for what an original's path adds */
#define MCA_MAX_PATH_BYTES 3900
#define MCA_MAX_PATH_DEPTH 32
#define MCA_MAX_ALL_PATHS_BYTES (2 * MCA_MIB) /* the paths and link targets of all entries */

/* A node disruption policy. */
#define MCA_MAX_RULES 200 /* for files; as many for units */
#define MCA_MAX_RULE_ACTIONS 10

/* Pinned images. */
#define MCA_MAX_PINNED_SETS 100
#define MCA_MAX_PINNED_IMAGES 500 /* in one set */

/* Image policies, mirrors and the Image. */
#define MCA_MAX_POLICY_SCOPES 256 /* of one policy; this and the next are as in a cluster */
#define MCA_MAX_SCOPE_BYTES 512
#define MCA_MAX_IMAGE_NAMES 5000 /* policies, scopes, sources, mirrors and entries together */
#define MCA_MAX_IMAGE_SETTINGS_BYTES (1 * MCA_MIB) /* a file that they build on */
#define MCA_MAX_IMAGE_POLICY_BYTES (16 * MCA_MIB)  /* all policy files; also registries.conf */

/* One plan. */
#define MCA_MAX_CLAIMS 30000           /* paths, with the parents and links that the entries imply */
#define MCA_MAX_USUAL_PATH_BYTES 160   /* of longer ones, there may be fewer in proportion */
#define MCA_MAX_ENABLEMENT_STEPS 20000 /* units, drop-ins and names that [Install] sections lead to */
#define MCA_MAX_ENABLEMENT_BYTES (16 * MCA_MIB)
#define MCA_MAX_ACCOUNTS_BYTES (4 * MCA_MIB) /* passwd, group or shadow */
#define MCA_MAX_HELD_BYTES (1024 * MCA_MIB)  /* of the host's files, in memory at once */
#define MCA_MAX_SYMLINK_HOPS 40

#define MCA_MAX_DIRECTORY_DEPTH 16 /* of subdirectories with manifests */
#define MCA_MAX_DRIFTED_COPIES 10  /* of one path; the last is then overwritten */
#define MCA_MAX_FINDINGS 1000      /* problems in one refusal; as many warnings */
#define MCA_MAX_MESSAGE_BYTES 2000 /* a longer one loses its middle */
#define MCA_MAX_DIFF_BYTES MCA_MIB /* a larger file is not shown */
