/* The multi-tree's stages inside a host. They use the arena. A host without one reduces over links,
 * with each rank sending every channel straight to that channel's rank. */
#include "algorithms/multi_tree/builder.h"

typedef plait_multi_tree_builder plan_builder;

static const plait_range nothing = {0, 0};

static plait_range channels_of(const plan_builder *builder, int32_t member) {
  return plait_dealt_to(member, builder->tree->channels, builder->ranks);
}

static bool scatters(const plan_builder *builder) {
  return builder->tree->collective == PLAIT_REDUCE_SCATTER;
}

static void make_reduction(const plan_builder *builder, plait_stage *stage, plait_range own) {
  stage->own = stage->result = own;
  stage->reduces = !plait_range_is_empty(own);
  stage->own_index = builder->member;
  stage->tier_bottom = stage->tier_top = true;
  stage->tier_ranks = builder->ranks;
}

/* ---- In the arena ---- */

static plait_stage *add_in_arena(plan_builder *builder, int32_t target) {
  builder->producer = builder->plan->stage_count;
  builder->stage_per_channel = false;
  return plait_multi_tree_add(builder, builder->plan->stage_count - 1,
                              (plait_stage){.target = target, .in_arena = true, .level = -1});
}

static void add_read(plan_builder *builder, plait_stage *stage, int32_t member, int32_t origin,
                     plait_range range) {
  if (plait_range_is_empty(range)) return;
  *builder->free_reads++ = (plait_arena_read){member, {origin, range.first}, range};
  stage->read_count++;
}

static void reduce_in_arena(plan_builder *builder) {
  int32_t units = builder->plan->unit_count;
  plait_range own = plait_dealt_to(builder->member, units, builder->ranks);
  plait_stage *stage = add_in_arena(builder, 0);
  stage->published = (plait_range){0, units};
  stage->withheld = own;
  make_reduction(builder, stage, own);
  for (int32_t member = 0; member < builder->ranks; member++)
    if (member != builder->member) add_read(builder, stage, member, 0, own);
  if (builder->channel_units == 1) return;

  /* The rank with the first unit of a channel collects the others. */
  builder->depth++;
  stage = add_in_arena(builder, 1);
  if (plait_range_is_empty(builder->own_channels)) {
    stage->published = own;
    return;
  }
  stage->own = own;
  stage->result = plait_units_of(builder, builder->own_channels);
  for (int32_t unit = own.end; unit < stage->result.end; unit++)
    add_read(builder, stage, plait_member_with(unit, units, builder->ranks), unit,
             (plait_range){unit, unit + 1});
}

/* In an allgather, the block's rank gives the chunk to the ranks of the channels. A rank that is
 * alone on its host only copies it to its output. */
static void spread_block(plan_builder *builder) {
  plait_range all = {0, builder->plan->unit_count};
  plait_stage *stage = add_in_arena(builder, PLAIT_BUFFER_OUT);
  stage->is_routed = true;
  stage->in_arena = builder->ranks > 1;
  if (!stage->in_arena) {
    stage->own = all;
    return;
  }
  stage->published = all;
  /* Routing picks one of these. */
  for (int32_t member = 0; member < builder->ranks; member++)
    add_read(builder, stage, member, 0, plait_units_of(builder, builder->own_channels));
}

/* The ranks of the channels give the chunk to all others or, in a reduce-scatter, to the block's
 * rank. */
static void deliver_in_arena(plan_builder *builder) {
  plait_stage *stage = add_in_arena(builder, PLAIT_BUFFER_OUT);
  stage->is_routed = scatters(builder);
  stage->published = plait_units_of(builder, builder->own_channels);
  for (int32_t i = !scatters(builder); i < builder->ranks; i++) {
    int32_t member = (builder->member + i) % builder->ranks;
    plait_range range = plait_units_of(builder, channels_of(builder, member));
    add_read(builder, stage, member, range.first, range);
  }
}

/* ---- Over links ---- */

/* A stage uses a link once, so there is one for each round, in which every rank takes one channel.
 */
static int32_t count_rounds(const plan_builder *builder) {
  return (int32_t)plait_divide_up(builder->tree->channels, builder->ranks);
}

static plait_range channel_in_round(const plan_builder *builder, int32_t member, int32_t round) {
  plait_range channels = channels_of(builder, member);
  int32_t channel = channels.first + round;
  return channel < channels.end ? plait_units_of(builder, (plait_range){channel, channel + 1})
                                : nothing;
}

static void add_transfers(const plan_builder *builder, plait_stage *stage, int32_t round, bool up) {
  plait_range own = channel_in_round(builder, builder->member, round);
  for (int32_t member = 0; member < builder->ranks; member++) {
    plait_range theirs = channel_in_round(builder, member, round);
    plait_range sent = up ? theirs : own, received = up ? own : theirs;
    int32_t peer = plait_topology_rank_on(builder->tree->topology, builder->tree->host, member);
    stage->source_ranks[member] = 1;
    if (member == builder->member) continue;
    if (!plait_range_is_empty(sent))
      stage->sends[stage->send_count++] = (plait_transfer){.peer = peer, .range = sent};
    if (!plait_range_is_empty(received))
      stage->receives[stage->receive_count++] = (plait_transfer){.peer = peer, .range = received};
  }
}

static void reduce_over_links(plan_builder *builder) {
  for (int32_t round = 0; round < count_rounds(builder); round++) {
    plait_stage *stage = plait_multi_tree_add(builder, -1, (plait_stage){.target = 0});
    make_reduction(builder, stage, channel_in_round(builder, builder->member, round));
    add_transfers(builder, stage, round, true);
  }
  builder->producer = 0;
  builder->stage_per_channel = true;
}

static void deliver_over_links(plan_builder *builder) {
  int32_t producer = builder->plan->stage_count - 1;
  for (int32_t round = 0; round < count_rounds(builder); round++) {
    plait_stage *stage = plait_multi_tree_add(
        builder, producer,
        (plait_stage){.target = PLAIT_BUFFER_OUT, .is_routed = scatters(builder), .level = -1});
    if (scatters(builder)) stage->own = channel_in_round(builder, builder->member, round);
    add_transfers(builder, stage, round, false);
  }
}

/* ---- Either way ---- */

void plait_multi_tree_add_input_stages(plait_multi_tree_builder *builder) {
  if (builder->tree->collective == PLAIT_ALLGATHER)
    spread_block(builder);
  else if (builder->ranks > 1)
    (builder->options.has_arenas ? reduce_in_arena : reduce_over_links)(builder);
}

void plait_multi_tree_add_output_stages(plait_multi_tree_builder *builder) {
  if (builder->ranks > 1)
    (builder->options.has_arenas ? deliver_in_arena : deliver_over_links)(builder);
}

/* A stage next to a block's own rank concerns only that rank's host. */
void plait_multi_tree_route_inside_host(const plait_plan *plan, uint64_t chunk, plait_stage *step) {
  const plait_multi_tree *tree = plan->owned;
  int32_t block = plan->block_of_chunk(plan, chunk), sends = step->send_count;
  bool is_local = block >= 0 && tree->topology->host_of[block] == tree->host;
  if (block != tree->rank) step->own = nothing;
  if (tree->collective == PLAIT_ALLGATHER) {
    if (block != tree->rank) step->published = nothing;
    step->read_count = is_local && step->read_count > 0;
    if (step->read_count > 0) step->reads += plait_topology_member(tree->topology, block);
    return;
  }
  if (!is_local) step->published = nothing;
  if (block != tree->rank) step->read_count = step->receive_count = 0;
  step->send_count = 0;
  for (int32_t i = 0; i < sends; i++)
    if (step->sends[i].peer == block) step->sends[step->send_count++] = step->sends[i];
}
