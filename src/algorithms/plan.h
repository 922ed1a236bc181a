/* A plan is one rank's schedule for a collective: what it sends, receives and reduces. It is a
 * pipeline of stages, through which every chunk of the tensor passes.
 *
 * A plan knows nothing of lengths or dtypes, so its ranges count units. In allreduce, reduce and
 * broadcast, the units are equal parts of a chunk. In a collective with a block for each rank, a
 * unit is the part of one block that belongs to the chunk, unless the plan has `block_of_chunk`. */
#ifndef PLAIT_ALGORITHMS_PLAN_H
#define PLAIT_ALGORITHMS_PLAN_H

#include "algorithms/collective.h"
#include "algorithms/tree.h"

/* The units [first, end). */
typedef struct {
  int32_t first, end;
} plait_range;

/* A message on a link. */
typedef struct {
  int32_t peer;
  plait_range range;
  int32_t chunk; /* which chunk of the stage's window it belongs to */
} plait_transfer;

/* A part of what a rank of this host has published in the arena. */
typedef struct {
  int32_t member;       /* the publisher's index among the ranks of the host */
  plait_range preceded; /* as many units as these come before the part */
  plait_range range;    /* of the target */
} plait_arena_read;

/* A buffer is the call's input, its output, or the scratch buffer of a stage. The last is named by
 * the index of that stage, and holds its `result`. */
enum { PLAIT_BUFFER_IN = -1, PLAIT_BUFFER_OUT = -2 };

typedef struct {
  /* The stage's depth in the pipeline: it runs `depth` times the plan's `lag` chunks behind the
   * first. Two ranks agree on the difference in depth between the stages that use their link, so
   * both see the messages on that link in the same order. */
  int32_t depth;
  /* A step of the stage covers this many consecutive chunks, and happens when the last of them
   * reaches the stage. 0 stands for 1. */
  int32_t window;
  int32_t source;     /* the buffer that is sent from, and that `own` comes from */
  int32_t target;     /* the buffer that is received or reduced into */
  plait_range own;    /* what this rank itself contributes to the result */
  plait_range result; /* what `target` holds after the stage */
  /* A stage that does not read the input waits for the stage before it, or else for the one before
   * this many that do not concern it. */
  int32_t independent_of;
  /* These are set when finishing: the last stage whose source is this one's buffer, and what all
   * stages write to that buffer. */
  int32_t last_reader;
  plait_range buffer_range;

  /* If set, the stage reduces `own` and what it receives, all of which covers `result`. The
   * operands are in the order of `receives` or `reads`, with `own` inserted at `own_index`.
   * Otherwise the stage copies them to `target`. */
  bool reduces;
  bool own_is_received; /* another rank holds `own`, and it comes as the last of `receives` */
  int32_t own_index;
  /* For the reducer. A tier is the part of the reduction inside the hosts, or the part across them.
   * These say that the stage is the first reduction of its tier, the last of it, and the last of
   * all. */
  bool tier_bottom, tier_top, covers_all_ranks;
  int32_t tier_ranks;

  /* A stage moves data through the host's arena, or else over links. All ranks of a host have the
   * same stages in the arena, even those that do nothing in one. */
  bool in_arena;
  plait_range published; /* once, for all that read it */
  plait_range withheld;  /* a part of that which nobody reads, and which is not written */
  int32_t read_count;
  const plait_arena_read *reads;

  /* If set, the peers differ from step to step, and the plan's `route` fills them in. */
  bool is_routed;
  int32_t level; /* for `route` */

  int32_t send_count, receive_count;
  plait_transfer sends[PLAIT_FAN_MAX - 1], receives[PLAIT_FAN_MAX - 1];
  int32_t source_ranks[PLAIT_FAN_MAX]; /* how many ranks each operand from a link covers */
} plait_stage;

typedef struct plait_plan plait_plan;
struct plait_plan {
  plait_stage *stages;
  int32_t stage_count, capacity;
  void *owned; /* from malloc: what the stages and the functions below refer to */
  int32_t unit_count;
  const int32_t *blocks; /* the rank of each unit, for a collective over blocks */
  /* How many chunks each stage runs behind the one before, to cover latency. If an algorithm leaves
   * it at 0, the planner chooses. */
  int32_t lag;

  /* These bound the messages of all ranks alike. No message is longer than a chunk divided by
   * `fewest_parts` or, in a collective over blocks, than `most_blocks` units. */
  int32_t fewest_parts, most_blocks;
  /* If not 0, the work is balanced only if the number of chunks is a multiple of this. */
  int32_t chunk_multiple;
  /* A short chunk leaves some units empty, so that the others have about this many bytes. */
  int32_t least_unit_bytes;

  /* Turns a copy of a routed stage into its step for the window that starts at `chunk`. */
  void (*route)(const plait_plan *plan, uint64_t chunk, plait_stage *step);
  /* If set, each chunk is a part of one block, and the units are equal parts of the chunk. Chunks
   * come in rounds of `chunks_in_round`, with one chunk of every block in each. This gives a
   * chunk's rank, or -1 for a chunk that is empty. */
  int32_t (*block_of_chunk)(const plait_plan *plan, uint64_t chunk);
  int32_t chunks_in_round;

  bool has_partials; /* some stage passes partial results on, in the reducer's `partial_dtype` */
  /* If the call is in place, the plan overwrites data that it has sent, with no sign that the peer
   * has read it. Such data cannot be sent zero-copy. */
  bool overwrites_sent;

  /* These are set when finishing. */
  bool has_scratch; /* some stage writes a buffer of its own */
  bool uses_arena, uses_links;
  /* The plan is one stage over links from the input to the output, and every range is a whole
   * tensor or block. The small-message path needs this. */
  bool is_one_step;
};

static inline bool plait_range_is_empty(plait_range range) { return range.first >= range.end; }

static inline plait_range plait_range_spanning(plait_range a, plait_range b) {
  if (plait_range_is_empty(a)) return b;
  if (plait_range_is_empty(b)) return a;
  return (plait_range){PLAIT_MIN(a.first, b.first), PLAIT_MAX(a.end, b.end)};
}

/* Empties the plan, and makes room for `stages`. */
plait_status plait_plan_reset(plait_plan *plan, int32_t stages);
/* The same, and `plan->owned` gets that many bytes. */
plait_status plait_plan_reset_owning(plait_plan *plan, int32_t stages, size_t bytes);
plait_stage *plait_plan_add(plait_plan *plan, plait_stage stage);
/* Completes a plan that an algorithm has filled in for `rank`, of `size` ranks. */
void plait_plan_finish(plait_plan *plan, int32_t rank, int32_t size);
void plait_plan_free(plait_plan *plan);

/* The algorithms. Each replaces what `plan` held. `root` is ignored where there is none. */
plait_status plait_plan_on_tree(plait_plan *plan, const plait_tree *tree,
                                plait_collective collective, int32_t rank, int32_t root);
/* With `arena_from` ranks or more, a host passes the data on through its arena. */
plait_status plait_plan_chain(plait_plan *plan, const plait_topology *topology, int32_t rank,
                              int32_t root, int32_t arena_from);
plait_status plait_plan_pairwise(plait_plan *plan, const plait_topology *topology, int32_t rank);
plait_status plait_plan_scan(plait_plan *plan, int32_t size, int32_t rank, bool exclusive);
/* These two are for a job on one host. */
plait_status plait_plan_arena_one_shot(plait_plan *plan, const plait_topology *topology,
                                       plait_collective collective, int32_t rank, int32_t root);
plait_status plait_plan_arena_two_shot(plait_plan *plan, const plait_topology *topology,
                                       plait_collective collective, int32_t rank, int32_t root);
/* These two are for a job on several hosts. */
plait_status plait_plan_multi_tree(plait_plan *plan, const plait_tree *tree,
                                   plait_collective collective, int32_t rank);
plait_status plait_plan_hierarchical_alltoall(plait_plan *plan, const plait_topology *topology,
                                              int32_t rank);
/* What those two set as `chunk_multiple` and as `most_blocks`. */
int32_t plait_multi_tree_chunk_multiple(const plait_topology *topology);
int64_t plait_hierarchical_alltoall_most_blocks(const plait_topology *topology);

#endif
