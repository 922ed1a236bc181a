/* The multi-tree's stages between hosts, and its plan as a whole. */
#include "algorithms/multi_tree/builder.h"

typedef plait_multi_tree_builder plan_builder;

/* ---- Routing ---- */

static int32_t block_of_chunk(const plait_plan *plan, uint64_t chunk) {
  const plait_multi_tree *tree = plan->owned;
  const plait_chunk_owners *owners = &tree->owners;
  int32_t host = plait_chunk_owner(owners, owners->tree->nodes, owners->level_count - 1, chunk);
  int32_t member = (int32_t)(chunk / owners->period % (uint64_t)tree->topology->largest_host);
  if (member >= plait_topology_ranks_on(tree->topology, host) ||
      !plait_chunk_is_first_of_owner(owners, chunk))
    return -1;
  return plait_topology_rank_on(tree->topology, host, member);
}

static plait_transfer transfer_with(const plait_plan *plan, const plait_stage *step, int32_t host,
                                    int32_t chunk) {
  const plait_multi_tree *tree = plan->owned;
  int32_t channel = step->result.first / (plan->unit_count / tree->channels);
  int32_t member =
      plait_member_with(channel, tree->channels, plait_topology_ranks_on(tree->topology, host));
  return (plait_transfer){plait_topology_rank_on(tree->topology, host, member), step->result,
                          chunk};
}

/* On the way up, the owners of a chunk at the children, its holders, send to its owner at the node.
 * On the way down the same messages go back. */
static void route_across_hosts(const plait_plan *plan, uint64_t first, plait_stage *step) {
  const plait_multi_tree *tree = plan->owned;
  const plait_chunk_owners *owners = &tree->owners;
  int32_t position = tree->topology->position_of[tree->rank], level = step->level;
  const plait_tree_node *node = plait_chunk_owners_node(owners, level, position);
  const plait_tree_node *children = plait_tree_child(owners->tree, node, 0);
  int32_t own_child = step->own_index;
  bool up = step->reduces;
  plait_transfer *with_owners = up ? step->sends : step->receives;
  plait_transfer *with_holders = up ? step->receives : step->sends;
  int32_t owner_count = 0, holder_count = 0;
  for (int32_t i = 0; i < step->window; i++) {
    uint64_t chunk = first + (uint64_t)i;
    int32_t owner = plait_chunk_owner(owners, node, level, chunk);
    int32_t holder = plait_chunk_owner(owners, &children[own_child], level - 1, chunk);
    if (owner != tree->host) {
      if (holder == tree->host) with_owners[owner_count++] = transfer_with(plan, step, owner, i);
      continue;
    }
    for (int32_t child = 0; child < node->child_count; child++)
      if (child != own_child)
        with_holders[holder_count++] = transfer_with(
            plan, step, plait_chunk_owner(owners, &children[child], level - 1, chunk), i);
    step->own_is_received = holder != tree->host;
    if (step->own_is_received) with_holders[holder_count++] = transfer_with(plan, step, holder, i);
    step->own_chunk = i;
    if (up || (step->source != step->target && !step->own_is_received)) step->own = step->result;
  }
  step->send_count = up ? owner_count : holder_count;
  step->receive_count = up ? holder_count : owner_count;
  step->reduces = up && holder_count > 0;
}

static void route(const plait_plan *plan, uint64_t chunk, plait_stage *step) {
  (step->level < 0 ? plait_multi_tree_route_inside_host : route_across_hosts)(plan, chunk, step);
}

/* ---- Building ---- */

static const plait_tree_node *own_node(const plait_multi_tree *tree, int32_t level) {
  return plait_chunk_owners_node(&tree->owners, level, tree->topology->position_of[tree->rank]);
}

/* The pairs come first in a tier, so its first node at each level has the most hosts. */
static int32_t widest_window(const plait_chunk_owners *owners, int32_t level) {
  return plait_chunk_owners_window(owners, plait_chunk_owners_node(owners, level, 0));
}

/* Puts the next stage behind the last by enough chunks to keep the network busy meanwhile. */
static void leave_gap(plan_builder *builder) {
  builder->depth += widest_window(&builder->tree->owners, 0) + 2;
}

/* The result of a compressed call is encoded once, at the top, and passed down as it is. So every
 * host decodes the same bytes. */
static void choose_coding(const plan_builder *builder, plait_stage *stage) {
  const plait_multi_tree *tree = builder->tree;
  if (stage->reduces) {
    stage->coding = PLAIT_ENCODING;
    stage->buffer_is_encoded = stage->tier_top && tree->collective == PLAIT_ALLREDUCE;
  } else if (stage->level > 0) {
    stage->coding = PLAIT_FORWARDING;
    stage->buffer_is_encoded = true;
    stage->buffer_window =
        plait_chunk_owners_window(&tree->owners, own_node(tree, stage->level - 1));
  } else {
    stage->coding = PLAIT_DECODING;
  }
}

static void add_level(plan_builder *builder, int32_t level, bool up) {
  plait_plan *plan = builder->plan;
  const plait_multi_tree *tree = builder->tree;
  const plait_tree *nodes = tree->owners.tree;
  const plait_tree_node *node = own_node(tree, level);
  bool is_top = node == nodes->nodes;
  plait_stage stage = {
      .window = plait_chunk_owners_window(&tree->owners, node),
      .reduces = up,
      .own_index = plait_tree_child_with(nodes, node, tree->topology->position_of[tree->rank]),
      .tier_bottom = level == 0,
      .tier_top = is_top,
      .covers_all_ranks = is_top,
      .tier_ranks = node->tier_ranks,
      .is_routed = true,
      .level = level};
  for (int32_t i = 0; i < node->child_count; i++) {
    const plait_tree_node *child = plait_tree_child(nodes, node, i);
    stage.source_ranks[i] = child->end - child->first;
  }
  if (builder->options.compresses) choose_coding(builder, &stage);
  bool has_own_buffer = (up && !is_top) || stage.buffer_is_encoded;
  /* The result of a reduce-scatter waits for the block's rank in one buffer for all channels. */
  bool shares_buffer = tree->collective == PLAIT_REDUCE_SCATTER && builder->ranks > 1;
  int32_t first = plan->stage_count;
  leave_gap(builder);
  for (int32_t i = 0; i < builder->own_channels.end - builder->own_channels.first; i++) {
    int32_t channel = builder->own_channels.first + i;
    stage.result = plait_units_of(builder, (plait_range){channel, channel + 1});
    stage.target = has_own_buffer ? first + i : shares_buffer ? first : PLAIT_BUFFER_OUT;
    plait_multi_tree_add(builder, builder->producer + (builder->stage_per_channel ? i : 0), stage);
  }
  builder->producer = first;
  builder->stage_per_channel = true;
}

static void add_stages(plan_builder *builder) {
  const plait_chunk_owners *owners = &builder->tree->owners;
  plait_collective collective = builder->tree->collective;
  plait_multi_tree_add_input_stages(builder);
  builder->depth = 1; /* on all hosts, however many stages they have so far */
  for (int32_t level = 0; level < owners->level_count && collective != PLAIT_ALLGATHER; level++)
    add_level(builder, level, true);
  /* What follows a stage with a wider window must let its first chunk wait for its last. */
  for (int32_t level = owners->level_count; level-- > 0 && collective != PLAIT_REDUCE_SCATTER;) {
    add_level(builder, level, false);
    builder->depth += widest_window(owners, level);
  }
  if (collective == PLAIT_REDUCE_SCATTER)
    builder->depth += widest_window(owners, owners->level_count - 1);
  leave_gap(builder);
  plait_multi_tree_add_output_stages(builder);
}

enum {
  /* A tree of several levels deals chunks evenly enough among the hosts of its lowest nodes if
   * there are this many. */
  BALANCED_CHUNKS = 64,
  /* A compressed call may be short, and is then better off with few messages and whole blocks. */
  LEAST_COMPRESSED_BYTES = 4096
};

int32_t plait_multi_tree_chunk_multiple(const plait_topology *topology) {
  return topology->host_count <= PLAIT_FAN_MAX ? topology->host_count : BALANCED_CHUNKS;
}

plait_status plait_plan_multi_tree(plait_plan *plan, const plait_tree *nodes,
                                   plait_collective collective, int32_t rank,
                                   plait_multi_tree_options options) {
  const plait_topology *topology = nodes->topology;
  int32_t host = topology->host_of[rank], ranks = plait_topology_ranks_on(topology, host);
  int32_t levels = plait_chunk_owners_count_levels(nodes);
  int32_t channels = plait_topology_channels(topology);
  size_t order_length = (size_t)levels * (size_t)topology->host_count;
  plait_status status =
      plait_plan_reset_owning(plan, 2 * (levels + 1) * channels + 1,
                              sizeof(plait_multi_tree) + order_length * sizeof(int32_t) +
                                  3 * (size_t)ranks * sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  plait_multi_tree *tree = plan->owned;
  int32_t *order = (int32_t *)(tree + 1);
  *tree = (plait_multi_tree){.topology = topology,
                             .collective = collective,
                             .rank = rank,
                             .host = host,
                             .channels = channels};
  bool has_blocks = plait_collective_has_blocks(collective);
  plait_chunk_owners_init(&tree->owners, nodes, order, has_blocks);

  int32_t member = plait_topology_member(topology, rank);
  plan_builder builder = {.plan = plan,
                          .tree = tree,
                          .options = options,
                          .ranks = ranks,
                          .member = member,
                          .channel_units = options.has_arenas ? PLAIT_MAX(ranks / channels, 1) : 1,
                          .own_channels = plait_dealt_to(member, channels, ranks),
                          .free_reads = (plait_arena_read *)(order + order_length),
                          .producer = -1};
  plan->unit_count = channels * builder.channel_units;
  plan->fewest_parts = channels;
  plan->lag = 1;
  plan->has_partials = levels > 1 && plait_collectives[collective].reduces && !options.compresses;
  plan->least_unit_bytes = options.compresses ? LEAST_COMPRESSED_BYTES : 0;
  plan->route = route;
  if (has_blocks) {
    plan->block_of_chunk = block_of_chunk;
    plan->chunks_in_round = (int32_t)tree->owners.period * topology->largest_host;
  } else {
    plan->chunk_multiple = plait_multi_tree_chunk_multiple(topology);
  }
  add_stages(&builder);
  return PLAIT_OK;
}
