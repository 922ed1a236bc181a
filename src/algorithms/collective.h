/* The collectives, and what each does with its tensors. */
#ifndef PLAIT_ALGORITHMS_COLLECTIVE_H
#define PLAIT_ALGORITHMS_COLLECTIVE_H

#include "base/common.h"

/* These numbers are sent between ranks, in the signature of a call. */
typedef enum {
  PLAIT_REFUSED, /* a call with a bad argument, which used up its number and sent nothing */
  PLAIT_BARRIER,
  PLAIT_ALLREDUCE,
  PLAIT_REDUCE,
  PLAIT_BROADCAST,
  PLAIT_ALLGATHER,
  PLAIT_REDUCE_SCATTER,
  PLAIT_ALLTOALL,
  PLAIT_GATHER,
  PLAIT_SCATTER,
  PLAIT_SCAN,
  PLAIT_EXSCAN,
  PLAIT_COLLECTIVE_COUNT
} plait_collective;

/* What the input or the output of a collective covers. */
typedef enum {
  PLAIT_NO_TENSOR,
  PLAIT_WHOLE_TENSOR, /* a whole tensor, of the same length on every rank */
  PLAIT_OWN_BLOCK,    /* this rank's block */
  PLAIT_ALL_BLOCKS,   /* a block for each rank */
} plait_operand_kind;

typedef struct {
  const char *name;
  plait_operand_kind in, out;
  bool reduces;
  bool root_in, root_out; /* only the root has an input, or an output */
  bool is_scan;           /* a rank's result covers no higher rank */
} plait_collective_info;

extern const plait_collective_info plait_collectives[PLAIT_COLLECTIVE_COUNT];

static inline bool plait_collective_is_rooted(plait_collective collective) {
  return plait_collectives[collective].root_in || plait_collectives[collective].root_out;
}

/* A rank can finish any other call without receiving from all the others, so it does not yet know
 * that their calls matched. */
static inline bool plait_collective_hears_from_all(plait_collective collective) {
  return !plait_collective_is_rooted(collective) && !plait_collectives[collective].is_scan;
}

static inline bool plait_collective_has_blocks(plait_collective collective) {
  return plait_collectives[collective].in >= PLAIT_OWN_BLOCK;
}

#endif
