/* Calls the algorithm of a row of the table. */
#include "algorithms/planner.h"

#include <string.h>

#include "base/assert.h"
#include "link.h"

plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                const plait_topology *grouped_by_host,
                                plait_transport_choice transport) {
  memset(planner, 0, sizeof *planner);
  plait_status status = plait_topology_init(&planner->topology, keys, size, grouped_by_host);
  if (status != PLAIT_OK) return status;
  bool splits_hosts = grouped_by_host && planner->topology.host_count > grouped_by_host->host_count;
  plait_choices_init(&planner->choices, &planner->topology, splits_hosts, transport);
  return PLAIT_OK;
}

void plait_planner_free(plait_planner *planner) {
  for (int32_t collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++)
    for (int32_t row = 0; row < PLAIT_MOST_CHOICES; row++)
      plait_plan_free(&planner->cached[collective][row].plan);
  for (int32_t shape = 0; shape < PLAIT_SHAPE_COUNT; shape++)
    plait_tree_free(&planner->trees[shape]);
  plait_topology_free(&planner->topology);
}

static plait_status build(plait_planner *planner, plait_plan *plan, plait_algorithm algorithm,
                          plait_collective collective, int32_t rank, int32_t root) {
  const plait_topology *topology = &planner->topology;
  switch (algorithm) {
    case PLAIT_ALGORITHM_CHAIN:
      return plait_plan_chain(plan, topology, rank, root, planner->choices.arena_from);
    case PLAIT_ALGORITHM_PAIRWISE:
      return plait_plan_pairwise(plan, topology, rank);
    case PLAIT_ALGORITHM_BRENT_KUNG:
      return plait_plan_scan(plan, topology->size, rank, collective == PLAIT_EXSCAN);
    case PLAIT_ALGORITHM_ARENA_ONE_SHOT:
      return plait_plan_arena_one_shot(plan, topology, collective, rank, root);
    case PLAIT_ALGORITHM_ARENA_TWO_SHOT:
      return plait_plan_arena_two_shot(plan, topology, collective, rank, root);
    case PLAIT_ALGORITHM_HIERARCHICAL_ALLTOALL:
      return plait_plan_hierarchical_alltoall(plan, topology, rank);
    default:
      break;
  }
  bool is_multi_tree = algorithm == PLAIT_ALGORITHM_MULTI_TREE;
  plait_shape shape = is_multi_tree ? PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER : (plait_shape)algorithm;
  plait_tree *tree = &planner->trees[shape];
  plait_status status = tree->nodes ? PLAIT_OK : plait_tree_init(tree, topology, shape);
  if (status != PLAIT_OK) return status;
  return is_multi_tree ? plait_plan_multi_tree(plan, tree, collective, rank)
                       : plait_plan_on_tree(plan, tree, collective, rank, root);
}

plait_status plait_planner_build(plait_planner *planner, plait_collective collective, int32_t row,
                                 int32_t rank, int32_t root) {
  PLAIT_ASSERT(collective > PLAIT_REFUSED && row < planner->choices.counts[collective]);
  PLAIT_ASSERT(rank >= 0 && rank < planner->topology.size);
  plait_cached_plan *cached = &planner->cached[collective][row];
  plait_plan *plan = &cached->plan;
  plait_status status = build(planner, plan, planner->choices.rows[collective][row].algorithm,
                              collective, rank, root);
  cached->valid = status == PLAIT_OK;
  cached->root = root;
  if (status != PLAIT_OK) return status;
  if (plan->lag == 0 && planner->choices.networked) plan->lag = PLAIT_MAX_PIPELINE_LAG;
  plait_plan_finish(plan, rank, planner->topology.size);
  return PLAIT_OK;
}
