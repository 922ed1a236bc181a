/* Copies a message into a slot that the peer read last, whose lines are in the peer's cache. Where
 * the two cores share a cache, plain stores take them over quickly. Between sockets or chiplets it
 * is about twice as fast to go through memory. A virtual machine hides which holds, and threads
 * move, so the copies are timed. */
#ifndef PLAIT_SHM_FILLER_H
#define PLAIT_SHM_FILLER_H

#include "base/clock.h"

/* It starts zeroed. */
typedef struct {
  plait_time costs[2]; /* of a MiB, by plain and by streaming stores */
  uint32_t copies;
} plait_filler;

void plait_filler_copy(plait_filler *filler, void *slot, const void *data, size_t bytes);

#endif
