/* Chooses the algorithm for a call, and caches its plan for the next call. All ranks must choose
 * alike, so the choice depends only on the topology and the signature of the call. */
#ifndef PLAIT_ALGORITHMS_PLANNER_H
#define PLAIT_ALGORITHMS_PLANNER_H

#include "algorithms/plan.h"
#include "base/settings.h"

/* The first three are built by tree_plan.c, each on the tree of the same name. */
typedef enum {
  PLAIT_ALGORITHM_KNOMIAL = PLAIT_SHAPE_KNOMIAL,
  PLAIT_ALGORITHM_RECURSIVE_DOUBLING = PLAIT_SHAPE_RECURSIVE_DOUBLING,
  PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER = PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER,
  PLAIT_ALGORITHM_CHAIN,
  PLAIT_ALGORITHM_PAIRWISE,
  PLAIT_ALGORITHM_BRENT_KUNG
} plait_algorithm;

/* A row of the table of algorithms. A collective uses `small` for up to `small_bytes`, and `large`
 * for more. */
typedef struct {
  plait_algorithm small, large;
  uint64_t small_bytes;
  uint64_t message_bytes; /* the length of message that chunking aims at */
} plait_choice;

typedef struct {
  plait_plan plan;
  bool valid;
  int32_t root;
} plait_cached_plan;

/* Everything that follows from one grouping of the ranks into hosts. Trees and plans are built when
 * they are first needed. */
typedef struct {
  plait_topology topology;
  plait_tree trees[PLAIT_SHAPE_COUNT];
  plait_choice choices[PLAIT_COLLECTIVE_COUNT];
  /* How many chunks each stage runs behind the one before, to cover the network's latency. */
  int32_t lag;
  plait_cached_plan cached[PLAIT_COLLECTIVE_COUNT][2]; /* for `small`, and for `large` */
} plait_planner;

/* `keys` and `adjacent_only` are as for plait_topology_init. */
plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                bool adjacent_only, plait_transport_choice transport);
void plait_planner_free(plait_planner *planner);

/* The slow path of plait_planner_get. */
plait_status plait_planner_build(plait_planner *planner, plait_collective collective, bool large,
                                 int32_t rank, int32_t root);

/* The plan stays valid until the next one is asked for. `bytes` is the length of a flat tensor. */
static inline plait_status plait_planner_get(plait_planner *planner, plait_collective collective,
                                             uint64_t bytes, int32_t rank, int32_t root,
                                             const plait_plan **plan) {
  const plait_choice *choice = &planner->choices[collective];
  bool large = bytes > choice->small_bytes && choice->large != choice->small;
  const plait_cached_plan *cached = &planner->cached[collective][large];
  *plan = &cached->plan;
  if (cached->valid && cached->root == root) return PLAIT_OK;
  return plait_planner_build(planner, collective, large, rank, root);
}

#endif
