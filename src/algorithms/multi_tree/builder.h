/* The multi-tree: allreduce, reduce-scatter and allgather of long tensors across hosts. Every chunk
 * goes up or down the tree of hosts, or both, and at each node another host owns it
 * (chunk_owners.h). So the load is even for any number of hosts, and a message is equally long at
 * every level: a level with k times the hosts waits for k times as many chunks before it sends.
 *
 * A chunk is divided into channels, which cross the network side by side, and each host deals the
 * channels to its own ranks. A large host divides the channels further for its own reduction, so
 * that most of its ranks share the arithmetic.
 *
 * In reduce-scatter and allgather a chunk is a part of one rank's block, and that rank's host owns
 * it at the top. Reduce-scatter is then only the way up, and allgather the way down.
 *
 * Cost: in an allreduce a host sends within a few percent of 2(1 - 1/h) tensors. A rank has up to
 * 15 links for each level and channel, and twice that where the nodes differ in size.
 *
 * This header has what the files that build its plans share. */
#ifndef PLAIT_ALGORITHMS_MULTI_TREE_BUILDER_H
#define PLAIT_ALGORITHMS_MULTI_TREE_BUILDER_H

#include "algorithms/multi_tree/chunk_owners.h"
#include "algorithms/plan.h"

/* What a plan owns, for routing its steps. */
typedef struct {
  plait_chunk_owners owners;
  const plait_topology *topology;
  plait_collective collective;
  int32_t rank, host, channels;
} plait_multi_tree;

typedef struct {
  plait_plan *plan;
  const plait_multi_tree *tree;
  plait_multi_tree_options options;
  int32_t ranks, member; /* of this rank's host */
  int32_t channel_units;
  plait_range own_channels;
  plait_arena_read *free_reads;
  int32_t depth;
  int32_t producer; /* the stage that brings the data of the first of this rank's channels, or -1 */
  bool stage_per_channel; /* the stages after that one bring the other channels */
} plait_multi_tree_builder;

/* Of `count` things that are dealt to `ranks` ranks in order: who gets one, and what a rank gets.
 */
static inline int32_t plait_member_with(int32_t index, int32_t count, int32_t ranks) {
  return (int32_t)((int64_t)index * ranks / count);
}

static inline plait_range plait_dealt_to(int32_t member, int32_t count, int32_t ranks) {
  return (plait_range){(int32_t)plait_divide_up((uint64_t)member * count, ranks),
                       (int32_t)plait_divide_up((uint64_t)(member + 1) * count, ranks)};
}

static inline plait_range plait_units_of(const plait_multi_tree_builder *builder,
                                         plait_range channels) {
  return (plait_range){channels.first * builder->channel_units,
                       channels.end * builder->channel_units};
}

/* Adds a stage that reads what `producer` has made. */
static inline plait_stage *plait_multi_tree_add(plait_multi_tree_builder *builder, int32_t producer,
                                                plait_stage stage) {
  plait_plan *plan = builder->plan;
  stage.depth = builder->depth;
  stage.source = producer < 0 ? PLAIT_BUFFER_IN : plan->stages[producer].target;
  stage.independent_of = plan->stage_count - 1 - producer;
  stage.reads = builder->free_reads;
  return plait_plan_add(plan, stage);
}

/* The stages inside a host, whose `level` is -1: those that bring a chunk to the ranks of the
 * channels, and those that take it from them to the output. They take at most 3 reads for each rank
 * of the host, and 2 stages for each channel and 1 more. */
void plait_multi_tree_add_input_stages(plait_multi_tree_builder *builder);
void plait_multi_tree_add_output_stages(plait_multi_tree_builder *builder);
void plait_multi_tree_route_inside_host(const plait_plan *plan, uint64_t chunk, plait_stage *step);

#endif
