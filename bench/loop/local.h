/* Operations on local memory alone. Their times show how fast a library could be at best. */
#ifndef PLAIT_BENCH_LOCAL_H
#define PLAIT_BENCH_LOCAL_H

#include "call.h"

/* For MEMCPY and REWRITE. */
void local_run(const bench_call *call);

#endif
