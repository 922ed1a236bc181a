/* Shares out the cores that this process may use. */
#ifndef PLAIT_RUN_CORES_H
#define PLAIT_RUN_CORES_H

#include <sched.h>

/* Equal runs of whole cores. With more ranks than cores, ranks take one core each, in turn. */
cpu_set_t cores_of_rank(int rank, int size);

#endif
