/* Chooses between ordinary and streaming (non-temporal) stores for writing a tensor that is larger
 * than the cache. Streaming is faster on some processors and slower on others, so both are timed.
 *
 * Copies are taken in phases. A phase uses one kind of store, for long enough that the cache's
 * write-backs count too, and its cost is that of its median copy. Most phases use the cheaper kind,
 * and now and then one tries the other again. */
#ifndef PLAIT_BASE_COPY_MODE_H
#define PLAIT_BASE_COPY_MODE_H

#include "base/clock.h"
#include "base/common.h"

enum { PLAIT_COPIES_PER_PHASE = 64, PLAIT_PHASES_PER_TRIAL = 64 };

/* It starts zeroed, and then streams. One thread at a time may use it. */
typedef struct {
  bool ordinary; /* the kind of this phase */
  uint32_t phases, copies;
  float costs[2]; /* in nanoseconds a byte, by `ordinary` */
  float samples[PLAIT_COPIES_PER_PHASE];
} plait_copy_mode;

static inline bool plait_copy_mode_streams(const plait_copy_mode *mode) { return !mode->ordinary; }

/* A copy with the chosen kind of store has taken this long. */
void plait_copy_mode_record(plait_copy_mode *mode, size_t bytes, plait_time duration);

#endif
