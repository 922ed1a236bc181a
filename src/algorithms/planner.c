/* The table of which algorithm runs when. */
#include "algorithms/planner.h"

#include <string.h>

#include "link.h"

/* The bytes that a link carries in the time of one latency. */
static const uint64_t memory_latency_bytes = 4 * PLAIT_KIB, network_latency_bytes = 64 * PLAIT_KIB;

/* Short enough to stay in cache on their way through shared memory, long enough to be worth a
 * system call on a network, and shorter where a rank has many links, whose buffers add up. */
static uint64_t message_bytes(int32_t links, bool networked) {
  uint64_t bytes = networked ? 256 * PLAIT_KIB : 128 * PLAIT_KIB;
  uint64_t budget = networked ? 2048 * PLAIT_KIB : 1024 * PLAIT_KIB;
  while (bytes > 16 * PLAIT_KIB && bytes * (uint64_t)links > budget) bytes /= 2;
  return bytes;
}

static void fill_choices(plait_planner *planner, bool networked) {
  const plait_topology *topology = &planner->topology;
  int32_t top_leaves = topology->host_count > 1 ? topology->host_count : topology->size;
  int32_t fan = PLAIT_MIN(PLAIT_MAX(top_leaves, topology->largest_host), PLAIT_FAN_MAX);
  uint64_t message = message_bytes(fan, networked);
  uint64_t latency = networked ? network_latency_bytes : memory_latency_bytes;
  bool pair = topology->size <= 2;

  /* Unsplit, the busiest rank sends or receives this many copies of the tensor. Splitting makes
   * that about one and a half, for one and a half latencies more. Between two it saves only
   * folding. */
  uint64_t copies = (uint64_t)plait_tree_copies(top_leaves);
  uint64_t unsplit_pair = networked ? 2 * latency : 3 * latency / 4;
  uint64_t unsplit = copies > 1 ? 3 * latency / (2 * copies - 3)
                     : pair     ? unsplit_pair
                                : latency / 2;
  uint64_t unsplit_reduce = copies > 1 ? unsplit : pair ? UINT64_MAX : 8 * latency;
  /* A chain makes it one copy, but must fill before its last rank starts. */
  uint64_t link = 64 * PLAIT_KIB;
  uint64_t unchained =
      (uint64_t)PLAIT_MAX(top_leaves - 2, 1) * (link + latency) / PLAIT_MAX(copies - 1, 1);

  const plait_algorithm single = PLAIT_ALGORITHM_KNOMIAL,
                        replicas = PLAIT_ALGORITHM_RECURSIVE_DOUBLING,
                        split = PLAIT_ALGORITHM_REDUCE_SCATTER_ALLGATHER,
                        pairwise = PLAIT_ALGORITHM_PAIRWISE;
  const plait_choice choices[PLAIT_COLLECTIVE_COUNT] = {
      [PLAIT_BARRIER] = {replicas, replicas, 0, message},
      [PLAIT_ALLREDUCE] = {replicas, split, unsplit, message},
      [PLAIT_REDUCE] = {single, split, unsplit_reduce, message},
      [PLAIT_BROADCAST] = {single, PLAIT_ALGORITHM_CHAIN, unchained, pair ? message : link},
      [PLAIT_ALLGATHER] = {split, split, 0, message},
      [PLAIT_REDUCE_SCATTER] = {split, split, 0, message},
      [PLAIT_ALLTOALL] = {pairwise, pairwise, 0, message_bytes(topology->size, networked)},
      [PLAIT_GATHER] = {single, single, 0, message},
      [PLAIT_SCATTER] = {single, single, 0, message},
  };
  memcpy(planner->choices, choices, sizeof choices);
  planner->lag = networked ? PLAIT_MAX_PIPELINE_LAG : 0;
}

plait_status plait_planner_init(plait_planner *planner, const uint64_t *keys, int32_t size,
                                bool runs, bool networked) {
  memset(planner, 0, sizeof *planner);
  plait_status status = plait_topology_init(&planner->topology, keys, size, runs);
  if (status == PLAIT_OK) fill_choices(planner, networked);
  return status;
}

void plait_planner_free(plait_planner *planner) {
  for (int32_t collective = 0; collective < PLAIT_COLLECTIVE_COUNT; collective++)
    for (int32_t large = 0; large < 2; large++)
      plait_plan_free(&planner->kept[collective][large].plan);
  for (int32_t shape = 0; shape < PLAIT_SHAPE_COUNT; shape++)
    plait_tree_free(&planner->trees[shape]);
  plait_topology_free(&planner->topology);
}

static plait_status build(plait_planner *planner, plait_plan *plan, plait_algorithm algorithm,
                          plait_collective collective, int32_t rank, int32_t root) {
  const plait_topology *topology = &planner->topology;
  if (algorithm == PLAIT_ALGORITHM_CHAIN) return plait_plan_chain(plan, topology, rank, root);
  if (algorithm == PLAIT_ALGORITHM_PAIRWISE) return plait_plan_pairwise(plan, topology, rank);
  plait_tree *tree = &planner->trees[algorithm];
  plait_status status =
      tree->nodes ? PLAIT_OK : plait_tree_init(tree, topology, (plait_shape)algorithm);
  return status != PLAIT_OK ? status : plait_plan_butterfly(plan, tree, collective, rank, root);
}

plait_status plait_planner_make(plait_planner *planner, plait_collective collective, bool large,
                                int32_t rank, int32_t root) {
  const plait_choice *choice = &planner->choices[collective];
  plait_kept_plan *kept = &planner->kept[collective][large];
  plait_status status =
      build(planner, &kept->plan, large ? choice->large : choice->small, collective, rank, root);
  if (status == PLAIT_OK) plait_plan_finish(&kept->plan);
  kept->built = status == PLAIT_OK;
  kept->root = root;
  return status;
}
