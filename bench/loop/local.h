/* The limits that memory sets, to hold the libraries against. */
#ifndef PLAIT_BENCH_LOCAL_H
#define PLAIT_BENCH_LOCAL_H

#include "call.h"

/* For MEMCPY and REWRITE. */
void local_run(const bench_call *call);

#endif
