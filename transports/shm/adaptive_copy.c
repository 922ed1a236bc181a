/* Uses the kind of store that has been faster, and now and then times the other kind again. */
#include "shm/adaptive_copy.h"

#include "base/common.h"
#include "base/copy.h"

enum { SHORTEST_TIMED = 32 * 1024, TRIAL_INTERVAL = 32 };

/* If ordinary stores copy a MiB in this time, the cores share a cache, and streaming is not tried.
 */
#define SHARED_CACHE_COST (100 * PLAIT_MICROSECOND)

void plait_adaptive_copy(plait_copy_timings *timings, void *slot, const void *data, size_t bytes) {
  if (bytes < SHORTEST_TIMED) {
    plait_copy(slot, data, bytes);
    return;
  }
  /* Streaming must win clearly, since the peer then has to read from memory. */
  bool stores_are_slow = timings->costs[0] > SHARED_CACHE_COST;
  bool streams = stores_are_slow && timings->costs[1] + timings->costs[1] / 2 < timings->costs[0];
  if (stores_are_slow && ++timings->copies % TRIAL_INTERVAL == 0) streams = !streams;
  plait_time began = plait_now();
  (streams ? plait_copy_streaming : plait_copy)(slot, data, bytes);
  plait_time cost = (plait_now() - began) * (1 << 20) / (plait_time)bytes;
  /* An estimate rises slowly, as a page fault or another thread may have held up the copy. */
  plait_time *estimate = &timings->costs[streams];
  *estimate = PLAIT_MIN(cost, PLAIT_MAX(*estimate + *estimate / 4, SHARED_CACHE_COST / 2));
}
