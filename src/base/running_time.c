/* The monotonic clock, less the gaps in which nobody read it. */
#include "base/running_time.h"

#include <stdatomic.h>

/* A longer gap counts as this long. */
#define LONGEST_GAP (250 * PLAIT_MILLISECOND)

static _Atomic plait_time skipped, latest = PLAIT_SECOND;

plait_time plait_running_time(void) {
  for (;;) {
    plait_time offset = skipped, time = plait_now() - offset, previous = latest;
    if (time <= previous) return previous;
    plait_time excess = time - previous - LONGEST_GAP;
    if (excess > 0) {
      if (!atomic_compare_exchange_strong(&skipped, &offset, offset + excess)) continue;
      time -= excess;
    }
    if (atomic_compare_exchange_strong(&latest, &previous, time)) return time;
  }
}
