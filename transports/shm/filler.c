/* Takes the cheaper way, and now and then tries the other. */
#include "shm/filler.h"

#include "base/common.h"
#include "base/copy.h"

enum { SHORTEST_TIMED = 32 * 1024, TRIAL_INTERVAL = 32 };

/* Plain stores this cheap show that the cores share a cache, and need no trial of the other way. */
#define UNBEATABLE (100 * PLAIT_MICROSECOND)

void plait_filler_copy(plait_filler *filler, void *slot, const void *data, size_t bytes) {
  if (bytes < SHORTEST_TIMED) {
    plait_copy(slot, data, bytes);
    return;
  }
  /* Streaming must win clearly, since the peer then has to read from memory. */
  bool contested = filler->costs[0] > UNBEATABLE;
  bool streams = contested && filler->costs[1] + filler->costs[1] / 2 < filler->costs[0];
  if (contested && ++filler->copies % TRIAL_INTERVAL == 0) streams = !streams;
  plait_time began = plait_now();
  (streams ? plait_copy_streaming : plait_copy)(slot, data, bytes);
  plait_time cost = (plait_now() - began) * (1 << 20) / (plait_time)bytes;
  /* An estimate rises slowly, as a page fault or another thread may have held up the copy. */
  plait_time *estimate = &filler->costs[streams];
  *estimate = PLAIT_MIN(cost, PLAIT_MAX(*estimate + *estimate / 4, UNBEATABLE / 2));
}
