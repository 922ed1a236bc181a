/* The collectives, and what each does with its tensors. */
#ifndef PLAIT_ALGORITHMS_COLLECTIVE_H
#define PLAIT_ALGORITHMS_COLLECTIVE_H

#include "base/common.h"

/* These numbers travel between ranks. */
typedef enum {
  PLAIT_REFUSED, /* a call that used up its number and sent nothing */
  PLAIT_BARRIER,
  PLAIT_ALLREDUCE,
  PLAIT_REDUCE,
  PLAIT_BROADCAST,
  PLAIT_ALLGATHER,
  PLAIT_REDUCE_SCATTER,
  PLAIT_ALLTOALL,
  PLAIT_GATHER,
  PLAIT_SCATTER,
  PLAIT_COLLECTIVE_COUNT
} plait_collective;

typedef enum {
  PLAIT_NO_TENSOR,
  PLAIT_FLAT,       /* the same elements on every rank */
  PLAIT_OWN_BLOCK,  /* this rank's block */
  PLAIT_ALL_BLOCKS, /* a block for each rank */
} plait_extent;

typedef struct {
  const char *name;
  plait_extent in, out;
  bool reduces;
  /* Only the root has that tensor. A rank can finish such a call without hearing from the others,
   * so it does not yet know that their calls matched. */
  bool root_in, root_out;
} plait_collective_info;

extern const plait_collective_info plait_collectives[PLAIT_COLLECTIVE_COUNT];

static inline bool plait_collective_is_rooted(plait_collective collective) {
  return plait_collectives[collective].root_in || plait_collectives[collective].root_out;
}

static inline bool plait_collective_has_blocks(plait_collective collective) {
  return plait_collectives[collective].in >= PLAIT_OWN_BLOCK;
}

#endif
