/* Builds the plan of the algorithm that the table chooses for a call, and keeps it for the next. */
#ifndef PLAIT_ALGORITHMS_PLANNER_H
#define PLAIT_ALGORITHMS_PLANNER_H

#include "algorithms/choices.h"
#include "algorithms/plan.h"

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
  plait_choices choices;
  plait_cached_plan cached[PLAIT_COLLECTIVE_COUNT][PLAIT_MOST_CHOICES];
} plait_planner;

/* `keys` are as for plait_topology_init. If `grouped_by_host` is not NULL, it is the topology of
 * those keys, and this planner groups only adjacent ranks. */
plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                const plait_topology *grouped_by_host,
                                plait_transport_choice transport);
void plait_planner_free(plait_planner *planner);

/* The slow path of plait_planner_get. */
plait_status plait_planner_build(plait_planner *planner, plait_collective collective, int32_t row,
                                 int32_t rank, int32_t root);

/* For a row of `choices`. The plan stays valid until the next one is asked for. */
static inline plait_status plait_planner_get(plait_planner *planner, plait_collective collective,
                                             int32_t row, int32_t rank, int32_t root,
                                             const plait_plan **plan) {
  const plait_cached_plan *cached = &planner->cached[collective][row];
  *plan = &cached->plan;
  if (cached->valid && cached->root == root) return PLAIT_OK;
  return plait_planner_build(planner, collective, row, rank, root);
}

#endif
