/* For --bind: divides the cores that this process may use among the ranks. */
#ifndef PLAIT_RUN_CORES_H
#define PLAIT_RUN_CORES_H

#include "os/tools/affinity.h"

/* Every rank gets the same number of consecutive, whole cores. With more ranks than cores, each
 * gets one core, round robin. */
plait_os_processor_set cores_of_rank(int rank, int size);

#endif
