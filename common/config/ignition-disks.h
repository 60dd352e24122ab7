/* Ignition's rules for disks, RAID, file systems and LUKS, which it alone applies. */
#pragma once

#include "common/config/ignition-part.h"

void mca_ignition_check_disk(const McaIgnitionPart *disk);
void mca_ignition_check_partition(const McaIgnitionPart *partition);
void mca_ignition_check_raid(const McaIgnitionPart *raid);
void mca_ignition_check_filesystem(const McaIgnitionPart *filesystem);
void mca_ignition_check_luks(const McaIgnitionPart *luks);
void mca_ignition_check_clevis(const McaIgnitionPart *clevis);
