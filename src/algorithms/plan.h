/* A plan is one rank's schedule for a collective: what it sends, receives and reduces. It is a
 * pipeline of stages, through which every chunk of the tensor passes.
 *
 * A plan knows nothing of lengths or dtypes, so its ranges count units. In allreduce, reduce and
 * broadcast, the units are equal parts of a chunk. In a collective with a block for each rank, a
 * unit is the part of one block that belongs to the chunk. */
#ifndef PLAIT_ALGORITHMS_PLAN_H
#define PLAIT_ALGORITHMS_PLAN_H

#include "algorithms/collective.h"
#include "algorithms/tree.h"

/* The units [first, end). */
typedef struct {
  int32_t first, end;
} plait_range;

typedef struct {
  int32_t peer;
  plait_range range;
} plait_transfer;

/* A buffer is the call's input, its output, or the scratch buffer of a stage. The last is named by
 * the index of that stage, and holds its `result`. */
enum { PLAIT_BUFFER_IN = -1, PLAIT_BUFFER_OUT = -2 };

typedef struct {
  /* The stage's depth in the pipeline: it runs `depth` times the planner's `lag` chunks behind the
   * first. Two ranks agree on the difference in depth between the stages that use their link, so
   * both see the messages on that link in the same order. */
  int32_t depth;
  int32_t source;            /* the buffer that is sent from, and that `own` comes from */
  int32_t target;            /* the buffer that is received or reduced into */
  plait_range own;           /* what this rank itself contributes to the result */
  plait_range result;        /* what `target` holds after the stage */
  int32_t last_reader_depth; /* the depth of the last stage whose source is this one's buffer */

  /* If set, the stage reduces `own` and the received messages, all of which cover `result`. The
   * operands are in the order of `receives`, with `own` inserted at `own_index`. Otherwise the
   * stage copies them to `target`. */
  bool reduces;
  int32_t own_index;
  /* For the reducer. A tier is the part of the reduction inside the hosts, or the part across them.
   * These say that the stage is the first reduction of its tier, the last of it, and the last of
   * all. */
  bool tier_bottom, tier_top, covers_all_ranks;
  int32_t tier_ranks;

  int32_t send_count, receive_count;
  plait_transfer sends[PLAIT_FAN_MAX - 1], receives[PLAIT_FAN_MAX - 1];
  int32_t source_ranks[PLAIT_FAN_MAX]; /* how many ranks each operand of the reduction covers */
} plait_stage;

typedef struct {
  plait_stage *stages;
  int32_t stage_count, capacity;
  int32_t unit_count;
  const int32_t *blocks; /* the rank of each unit, for a collective over blocks */
  /* These bound the messages of all ranks alike. No message is longer than a chunk divided by
   * `fewest_parts` or, in a collective over blocks, than `most_blocks` units. */
  int32_t fewest_parts, most_blocks;
  bool has_partials; /* some stage passes partial results on, in the reducer's `partial_dtype` */
  /* If the call is in place, the plan overwrites data that it has sent, with no sign that the peer
   * has read it. Such data cannot be sent zero-copy. */
  bool overwrites_sent;
  bool has_scratch; /* some stage writes a buffer of its own */
  /* The plan is one stage from the input to the output, and every range is a whole tensor or block.
   * The small-message path needs this. */
  bool is_one_step;
} plait_plan;

static inline bool plait_range_is_empty(plait_range range) { return range.first >= range.end; }

/* Empties the plan and makes room for `stages`. */
plait_status plait_plan_reset(plait_plan *plan, int32_t stages);
/* Completes a plan that an algorithm has filled in for `rank`, of `size` ranks. */
void plait_plan_finish(plait_plan *plan, int32_t rank, int32_t size);
void plait_plan_free(plait_plan *plan);

/* The algorithms. Each replaces what `plan` held. `root` is ignored where there is none. */
plait_status plait_plan_on_tree(plait_plan *plan, const plait_tree *tree,
                                plait_collective collective, int32_t rank, int32_t root);
plait_status plait_plan_chain(plait_plan *plan, const plait_topology *topology, int32_t rank,
                              int32_t root);
plait_status plait_plan_pairwise(plait_plan *plan, const plait_topology *topology, int32_t rank);
plait_status plait_plan_scan(plait_plan *plan, int32_t size, int32_t rank, bool exclusive);

#endif
