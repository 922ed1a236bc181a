/* An arena in a shared segment. Each member also has one datagram socket, on which the others wake
 * it, so its descriptors do not grow with their number. */
#ifndef PLAIT_SHM_SHM_ARENA_H
#define PLAIT_SHM_SHM_ARENA_H

#include <plait/plait.h>

#include "arena.h"

/* Creates the segment. One member calls this, and the others get the descriptor from it. */
plait_status plait_shm_arena_prepare(int32_t members, int *segment);
/* Borrows the segment. */
plait_status plait_shm_arena_open(int segment, int32_t members, int32_t member,
                                  plait_arena **arena);

#endif
