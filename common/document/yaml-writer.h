/* A tree as YAML in block style, which reads back as the same tree. */
#pragma once

#include "common/document/json.h"

char *mca_yaml_write(json_t *value);
