/* The table that says which algorithm each collective uses at each length, and the cost model
 * behind its thresholds. */
#include "algorithms/planner.h"

#include <string.h>

#include "base/assert.h"
#include "link.h"

/* The bytes that a link carries in the time of one latency. */
static const uint64_t memory_latency_bytes = 4 * PLAIT_KIB, network_latency_bytes = 64 * PLAIT_KIB;

/* Messages should be short enough to stay in the cache on their way through shared memory, and long
 * enough to be worth a system call on a network. They are shorter where a rank has many links,
 * because the buffers of those add up. */
static uint64_t message_bytes(int32_t links, bool networked, bool only_tcp) {
  uint64_t bytes = only_tcp    ? PLAIT_TCP_MESSAGE_MAX / 2
                   : networked ? PLAIT_MESSAGE_MAX
                               : 128 * PLAIT_KIB;
  uint64_t budget = networked ? 2048 * PLAIT_KIB : 1024 * PLAIT_KIB;
  while (bytes > 16 * PLAIT_KIB && bytes * (uint64_t)links > budget) bytes /= 2;
  return bytes;
}

static void fill_choices(plait_planner *planner, plait_transport_choice transport,
                         bool adjacent_only) {
  const plait_topology *topology = &planner->topology;
  bool networked = transport == PLAIT_TRANSPORT_TCP || topology->host_count > 1;
  /* Ranks that are not grouped may still share a host, if only adjacent ones were. */
  bool only_tcp =
      transport == PLAIT_TRANSPORT_TCP || (transport == PLAIT_TRANSPORT_AUTO && networked &&
                                           topology->largest_host == 1 && !adjacent_only);
  int32_t top_leaves = topology->host_count > 1 ? topology->host_count : topology->size;
  int32_t fan = PLAIT_MIN(PLAIT_MAX(top_leaves, topology->largest_host), PLAIT_FAN_MAX);
  uint64_t message = message_bytes(fan, networked, only_tcp);
  uint64_t latency = networked ? network_latency_bytes : memory_latency_bytes;
  bool two_ranks = topology->size <= 2;

  /* In a k-nomial tree or in recursive doubling, the busiest rank sends or receives this many
   * copies of the tensor. Reduce-scatter and allgather make that about one and a half, at the price
   * of one and a half latencies more. Between two ranks they save no traffic, only arithmetic. */
  uint64_t copies = (uint64_t)plait_knomial_root_fan_in(top_leaves);
  uint64_t two_rank_limit = networked ? 2 * latency : 3 * latency / 4;
  uint64_t allreduce_limit = copies > 1  ? 3 * latency / (2 * copies - 3)
                             : two_ranks ? two_rank_limit
                                         : latency / 2;
  uint64_t reduce_limit = copies > 1 ? allreduce_limit : two_ranks ? UINT64_MAX : 8 * latency;
  /* In a chain each rank sends one copy, but the pipeline must fill before the last rank starts. */
  uint64_t chain_message = 64 * PLAIT_KIB;
  uint64_t broadcast_limit =
      (uint64_t)PLAIT_MAX(top_leaves - 2, 1) * (chain_message + latency) / PLAIT_MAX(copies - 1, 1);

  const plait_algorithm knomial = PLAIT_ALGORITHM_KNOMIAL,
                        recursive_doubling = PLAIT_ALGORITHM_RECURSIVE_DOUBLING,
                        reduce_scatter_allgather = PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER,
                        pairwise = PLAIT_ALGORITHM_PAIRWISE;
  const plait_choice choices[PLAIT_COLLECTIVE_COUNT] = {
      [PLAIT_BARRIER] = {recursive_doubling, recursive_doubling, 0, message},
      [PLAIT_ALLREDUCE] = {recursive_doubling, reduce_scatter_allgather, allreduce_limit, message},
      [PLAIT_REDUCE] = {knomial, reduce_scatter_allgather, reduce_limit, message},
      [PLAIT_BROADCAST] = {knomial, PLAIT_ALGORITHM_CHAIN, broadcast_limit,
                           two_ranks ? message : chain_message},
      [PLAIT_ALLGATHER] = {reduce_scatter_allgather, reduce_scatter_allgather, 0, message},
      [PLAIT_REDUCE_SCATTER] = {reduce_scatter_allgather, reduce_scatter_allgather, 0, message},
      [PLAIT_ALLTOALL] = {pairwise, pairwise, 0,
                          message_bytes(topology->size, networked, only_tcp)},
      [PLAIT_GATHER] = {knomial, knomial, 0, message},
      [PLAIT_SCATTER] = {knomial, knomial, 0, message},
      [PLAIT_SCAN] = {PLAIT_ALGORITHM_BRENT_KUNG, PLAIT_ALGORITHM_BRENT_KUNG, 0, message},
      [PLAIT_EXSCAN] = {PLAIT_ALGORITHM_BRENT_KUNG, PLAIT_ALGORITHM_BRENT_KUNG, 0, message},
  };
  memcpy(planner->choices, choices, sizeof choices);
  for (int32_t c = PLAIT_BARRIER; c < PLAIT_COLLECTIVE_COUNT; c++)
    PLAIT_ASSERT(choices[c].message_bytes > 0);
  planner->lag = networked ? PLAIT_MAX_PIPELINE_LAG : 0;
}

plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                bool adjacent_only, plait_transport_choice transport) {
  memset(planner, 0, sizeof *planner);
  plait_status status = plait_topology_init(&planner->topology, keys, size, adjacent_only);
  if (status == PLAIT_OK) fill_choices(planner, transport, adjacent_only);
  return status;
}

void plait_planner_free(plait_planner *planner) {
  for (int32_t collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++)
    for (int32_t large = 0; large < 2; large++)
      plait_plan_free(&planner->cached[collective][large].plan);
  for (int32_t shape = 0; shape < PLAIT_SHAPE_COUNT; shape++)
    plait_tree_free(&planner->trees[shape]);
  plait_topology_free(&planner->topology);
}

static plait_status build(plait_planner *planner, plait_plan *plan, plait_algorithm algorithm,
                          plait_collective collective, int32_t rank, int32_t root) {
  const plait_topology *topology = &planner->topology;
  if (algorithm == PLAIT_ALGORITHM_CHAIN) return plait_plan_chain(plan, topology, rank, root);
  if (algorithm == PLAIT_ALGORITHM_PAIRWISE) return plait_plan_pairwise(plan, topology, rank);
  if (algorithm == PLAIT_ALGORITHM_BRENT_KUNG)
    return plait_plan_scan(plan, topology->size, rank, collective == PLAIT_EXSCAN);
  plait_tree *tree = &planner->trees[algorithm];
  plait_status status =
      tree->nodes ? PLAIT_OK : plait_tree_init(tree, topology, (plait_shape)algorithm);
  return status != PLAIT_OK ? status : plait_plan_on_tree(plan, tree, collective, rank, root);
}

plait_status plait_planner_build(plait_planner *planner, plait_collective collective, bool large,
                                 int32_t rank, int32_t root) {
  PLAIT_ASSERT(collective > PLAIT_REFUSED && collective < PLAIT_COLLECTIVE_COUNT);
  PLAIT_ASSERT(rank >= 0 && rank < planner->topology.size);
  const plait_choice *choice = &planner->choices[collective];
  plait_cached_plan *cached = &planner->cached[collective][large];
  plait_status status =
      build(planner, &cached->plan, large ? choice->large : choice->small, collective, rank, root);
  if (status == PLAIT_OK) plait_plan_finish(&cached->plan, rank, planner->topology.size);
  cached->valid = status == PLAIT_OK;
  cached->root = root;
  return status;
}
