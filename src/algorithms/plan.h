/* What one rank sends, receives and folds in a collective: a pipeline of stages that every chunk of
 * the tensor passes through. A plan knows nothing of lengths or dtypes. Its ranges count units,
 * which are equal parts of a chunk, or the slices that the ranks' blocks have in it. */
#ifndef PLAIT_ALGORITHMS_PLAN_H
#define PLAIT_ALGORITHMS_PLAN_H

#include "algorithms/collective.h"
#include "algorithms/tree.h"

typedef struct {
  int32_t first, end;
} plait_range;

typedef struct {
  int32_t peer;
  plait_range range;
} plait_transfer;

/* Any other buffer is the index of the stage that wrote it, and holds that stage's `result`. */
enum { PLAIT_BUFFER_IN = -1, PLAIT_BUFFER_OUT = -2 };

typedef struct {
  /* Its place in the pipeline. Ranks that share a link agree on the distance between the stages
   * that use it, which gives the messages on that link one order. */
  int32_t delay;
  int32_t source; /* the buffer that is sent from, and that `own` comes from */
  int32_t target; /* the buffer that is received or folded into */
  plait_range own, result;
  int32_t last_read; /* the delay of the last stage whose source is this one's buffer */

  /* A fold combines `own` and the receives, which all cover `result`, in the order of `receives`
   * with `own` before the one at `own_index`. Without one, they are copied. */
  bool reduces, opens_tier, closes_tier, last;
  int32_t own_index, tier_ranks;

  int32_t send_count, receive_count;
  plait_transfer sends[PLAIT_FAN_MAX - 1], receives[PLAIT_FAN_MAX - 1];
  int32_t source_ranks[PLAIT_FAN_MAX];
} plait_stage;

typedef struct {
  plait_stage *stages;
  int32_t stage_count, capacity;
  int32_t unit_count;
  const int32_t *blocks; /* the rank of each unit, for a collective over blocks */
  /* What bounds the messages of every rank: none is longer than a chunk over `fewest_parts`, or
   * than `most_blocks` slices. */
  int32_t fewest_parts, most_blocks;
  bool has_partials;
  /* In place, it overwrites what it has sent without waiting to hear that the peer has read it. */
  bool overwrites_sent;
  bool has_scratch; /* some stage writes a buffer of its own */
  /* It is one stage from the input to the output, and every range is a whole tensor or block. */
  bool is_one_step;
} plait_plan;

static inline bool plait_range_is_empty(plait_range range) { return range.first >= range.end; }

/* Empties the plan and makes room for `stages`. */
plait_status plait_plan_reset(plait_plan *plan, int32_t stages);
/* Works out `is_one_step` from the stages. */
void plait_plan_finish(plait_plan *plan);
void plait_plan_free(plait_plan *plan);

/* The algorithms. Each replaces what `plan` held. `root` is ignored where there is none. */
plait_status plait_plan_butterfly(plait_plan *plan, const plait_tree *tree,
                                  plait_collective collective, int32_t rank, int32_t root);
plait_status plait_plan_chain(plait_plan *plan, const plait_topology *topology, int32_t rank,
                              int32_t root);
plait_status plait_plan_pairwise(plait_plan *plan, const plait_topology *topology, int32_t rank);

#endif
