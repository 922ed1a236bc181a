/* Chooses the algorithm for a call, and keeps its plan for the next. The choice depends only on
 * what every rank knows alike: the topology and the call's signature. */
#ifndef PLAIT_ALGORITHMS_PLANNER_H
#define PLAIT_ALGORITHMS_PLANNER_H

#include "algorithms/plan.h"

/* The first three are the butterfly, on the tree of that shape. */
typedef enum {
  PLAIT_ALGORITHM_KNOMIAL = PLAIT_SHAPE_KNOMIAL,
  PLAIT_ALGORITHM_RECURSIVE_DOUBLING = PLAIT_SHAPE_RECURSIVE_DOUBLING,
  PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER = PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER,
  PLAIT_ALGORITHM_CHAIN,
  PLAIT_ALGORITHM_PAIRWISE
} plait_algorithm;

/* A collective runs `small` on up to `small_bytes`, and `large` on more. */
typedef struct {
  plait_algorithm small, large;
  uint64_t small_bytes;
  uint64_t message_bytes; /* what a message aims at */
} plait_choice;

typedef struct {
  plait_plan plan;
  bool built;
  int32_t root;
} plait_kept_plan;

/* Everything that follows from one grouping of the ranks into hosts, built when first needed. */
typedef struct {
  plait_topology topology;
  plait_tree trees[PLAIT_SHAPE_COUNT];
  plait_choice choices[PLAIT_COLLECTIVE_COUNT];
  /* How many chunks each stage runs behind the one before, to cover the network's latency. */
  int32_t lag;
  plait_kept_plan kept[PLAIT_COLLECTIVE_COUNT][2];
} plait_planner;

/* `keys` and `runs` are as for a topology. `networked`: some links are not shared memory. */
plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                bool runs, bool networked);
void plait_planner_free(plait_planner *planner);

plait_status plait_planner_make(plait_planner *planner, plait_collective collective, bool large,
                                int32_t rank, int32_t root);

/* The plan stays valid until the next one is asked for. `bytes` is the length of a flat tensor. */
static inline plait_status plait_planner_get(plait_planner *planner, plait_collective collective,
                                             uint64_t bytes, int32_t rank, int32_t root,
                                             const plait_plan **plan) {
  const plait_choice *choice = &planner->choices[collective];
  bool large = bytes > choice->small_bytes && choice->large != choice->small;
  const plait_kept_plan *kept = &planner->kept[collective][large];
  *plan = &kept->plan;
  if (kept->built && kept->root == root) return PLAIT_OK;
  return plait_planner_make(planner, collective, large, rank, root);
}

#endif
