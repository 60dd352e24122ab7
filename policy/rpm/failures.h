/* rpm-ostree has one exit status for all failures, so they are told apart by their text. */
#pragma once

#include "common/error.h"

/* The problem code for rpm-ostree's error @message, and in *@cure what to do about it. */
McaError mca_rpm_classify_failure(const char *message, const char **cure);
