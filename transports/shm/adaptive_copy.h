/* Copies a message into a shared-memory slot whose cache lines the peer's core has, because the
 * peer read that slot last. Where the two cores share a cache, ordinary stores take the lines over
 * quickly. Between sockets or chiplets, streaming (non-temporal) stores are about twice as fast. A
 * virtual machine hides which case applies, and threads migrate, so the choice is made by timing
 * the copies. */
#ifndef PLAIT_SHM_ADAPTIVE_COPY_H
#define PLAIT_SHM_ADAPTIVE_COPY_H

#include "base/clock.h"

/* The timings of one link. They start zeroed. */
typedef struct {
  plait_time
      costs[2];    /* the estimated time for a MiB: with ordinary stores, and with streaming ones */
  uint32_t copies; /* counts up to the next trial of the slower method */
} plait_copy_timings;

void plait_adaptive_copy(plait_copy_timings *timings, void *slot, const void *data, size_t bytes);

#endif
