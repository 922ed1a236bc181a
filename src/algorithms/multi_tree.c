/* Allreduce, reduce-scatter and allgather of long tensors across hosts. Every chunk goes up or down
 * the tree of hosts, or both, and at each node another host owns it (chunk_owners.h). So the load
 * is even for any number of hosts, and a message is equally long at every level: a level with k
 * times the hosts waits for k times as many chunks before it sends.
 *
 * A chunk is divided into rails, which cross the network side by side, and each host deals the
 * rails to its own ranks. Inside a host, data moves through the arena. There a large host divides
 * the rails further, so that most of its ranks share the arithmetic.
 *
 * In reduce-scatter and allgather a chunk is a part of one rank's block, and that rank's host owns
 * it at the top. Reduce-scatter is then only the way up, and allgather the way down.
 *
 * Cost: in an allreduce a host sends within a few percent of 2(1 - 1/h) tensors. A rank has up to
 * 15 links for each level and rail, and twice that where the nodes differ in size. */
#include "algorithms/chunk_owners.h"
#include "algorithms/plan.h"

/* What the plan owns. */
typedef struct {
  plait_chunk_owners owners;
  plait_collective collective;
  int32_t rank, host, rails;
  plait_arena_read *free_reads; /* while the plan is built */
} route_state;

static const plait_topology *topology_of(const route_state *state) {
  return state->owners.tree->topology;
}

/* Of `count` things that are dealt to `ranks` ranks in order, who gets one, and what a rank gets.
 */
static int32_t member_with(int32_t index, int32_t count, int32_t ranks) {
  return (int32_t)((int64_t)index * ranks / count);
}

static plait_range dealt_to(int32_t member, int32_t count, int32_t ranks) {
  return (plait_range){(int32_t)plait_divide_up((uint64_t)member * count, ranks),
                       (int32_t)plait_divide_up((uint64_t)(member + 1) * count, ranks)};
}

/* ---- Routing ---- */

static int32_t block_of_chunk(const plait_plan *plan, uint64_t chunk) {
  const route_state *state = plan->owned;
  const plait_chunk_owners *owners = &state->owners;
  const plait_topology *topology = topology_of(state);
  int32_t host = plait_chunk_owner(owners, owners->tree->nodes, owners->level_count - 1, chunk);
  int32_t member = (int32_t)(chunk / owners->period % (uint64_t)topology->largest_host);
  if (member >= plait_topology_ranks_on(topology, host) ||
      !plait_chunk_is_first_of_owner(owners, chunk))
    return -1;
  return plait_topology_rank_on(topology, host, member);
}

/* The stage next to a block's own rank concerns only that rank's host. */
static void route_inside_host(const plait_plan *plan, uint64_t chunk, plait_stage *step) {
  const route_state *state = plan->owned;
  int32_t block = block_of_chunk(plan, chunk);
  bool is_own = block == state->rank;
  bool is_local = block >= 0 && topology_of(state)->host_of[block] == state->host;
  bool gathers = state->collective == PLAIT_ALLGATHER;
  if (!(gathers ? is_own : is_local)) step->published = step->own = (plait_range){0, 0};
  if (!(gathers ? is_local : is_own)) step->read_count = 0;
  if (gathers && step->read_count > 0) {
    step->reads += plait_topology_member(topology_of(state), block);
    step->read_count = 1;
  }
}

static plait_transfer transfer_with(const plait_plan *plan, const plait_stage *step, int32_t host,
                                    int32_t chunk) {
  const route_state *state = plan->owned;
  const plait_topology *topology = topology_of(state);
  int32_t rail = step->result.first / (plan->unit_count / state->rails);
  int32_t member = member_with(rail, state->rails, plait_topology_ranks_on(topology, host));
  return (plait_transfer){plait_topology_rank_on(topology, host, member), step->result, chunk};
}

/* On the way up, the owners of a chunk at the children send to its owner at the node. On the way
 * down the same messages go back. */
static void route_across_hosts(const plait_plan *plan, uint64_t first, plait_stage *step) {
  const route_state *state = plan->owned;
  const plait_chunk_owners *owners = &state->owners;
  int32_t position = topology_of(state)->position_of[state->rank], level = step->level;
  const plait_tree_node *node = plait_chunk_owners_node(owners, level, position);
  const plait_tree_node *children = plait_tree_child(owners->tree, node, 0);
  int32_t own_child = plait_tree_child_with(owners->tree, node, position);
  bool up = step->reduces;
  plait_transfer *with_owners = up ? step->sends : step->receives;
  plait_transfer *with_children = up ? step->receives : step->sends;
  int32_t owner_count = 0, child_count = 0;
  for (int32_t i = 0; i < step->window; i++) {
    uint64_t chunk = first + (uint64_t)i;
    int32_t owner = plait_chunk_owner(owners, node, level, chunk);
    int32_t holder = plait_chunk_owner(owners, &children[own_child], level - 1, chunk);
    if (owner != state->host) {
      if (holder == state->host) with_owners[owner_count++] = transfer_with(plan, step, owner, i);
      continue;
    }
    for (int32_t child = 0; child < node->child_count; child++)
      if (child != own_child)
        with_children[child_count++] = transfer_with(
            plan, step, plait_chunk_owner(owners, &children[child], level - 1, chunk), i);
    step->own_is_received = holder != state->host;
    if (step->own_is_received) with_children[child_count++] = transfer_with(plan, step, holder, i);
  }
  step->send_count = up ? owner_count : child_count;
  step->receive_count = up ? child_count : owner_count;
  step->reduces = up && child_count > 0;
  if (step->reduces) step->own = step->result;
}

static void route(const plait_plan *plan, uint64_t chunk, plait_stage *step) {
  (step->level < 0 ? route_inside_host : route_across_hosts)(plan, chunk, step);
}

/* ---- Building ---- */

typedef struct {
  plait_plan *plan;
  route_state *state;
  int32_t ranks, member; /* of this rank's host */
  int32_t rail_units;
  plait_range own_rails;
  int32_t depth;
  int32_t gap;      /* the chunks by which a stage trails one whose data comes over the network */
  int32_t producer; /* the stage that brings the data of the first of this rank's rails, or -1 */
  bool stage_per_rail; /* the stages after that one bring the other rails */
} plan_builder;

static plait_range units_of(const plan_builder *builder, plait_range rails) {
  return (plait_range){rails.first * builder->rail_units, rails.end * builder->rail_units};
}

/* The stage that reads what `producer` has made. */
static plait_stage *add_after(plan_builder *builder, int32_t producer, plait_stage stage) {
  plait_plan *plan = builder->plan;
  stage.depth = builder->depth;
  stage.source = producer < 0 ? PLAIT_BUFFER_IN : plan->stages[producer].target;
  stage.independent_of = plan->stage_count - 1 - producer;
  stage.reads = builder->state->free_reads;
  return plait_plan_add(plan, stage);
}

static plait_stage *add_in_host(plan_builder *builder, int32_t target) {
  plait_stage *stage = add_after(builder, builder->plan->stage_count - 1,
                                 (plait_stage){.target = target, .in_arena = true, .level = -1});
  builder->producer = builder->plan->stage_count - 1;
  builder->stage_per_rail = false;
  return stage;
}

static void add_read(plan_builder *builder, plait_stage *stage, int32_t member, int32_t origin,
                     plait_range range) {
  if (plait_range_is_empty(range)) return;
  *builder->state->free_reads++ = (plait_arena_read){member, {origin, range.first}, range};
  stage->read_count++;
}

static void add_reduction_in_host(plan_builder *builder) {
  int32_t units = builder->plan->unit_count;
  plait_range own = dealt_to(builder->member, units, builder->ranks);
  plait_stage *stage = add_in_host(builder, 0);
  stage->published = (plait_range){0, units};
  stage->withheld = stage->own = stage->result = own;
  for (int32_t member = 0; member < builder->ranks; member++)
    if (member != builder->member) add_read(builder, stage, member, 0, own);
  stage->reduces = !plait_range_is_empty(own);
  stage->own_index = builder->member;
  stage->tier_bottom = stage->tier_top = true;
  stage->tier_ranks = builder->ranks;
  if (builder->rail_units == 1) return;

  /* The rank with the first unit of a rail collects the others. */
  builder->depth++;
  stage = add_in_host(builder, 1);
  if (plait_range_is_empty(builder->own_rails)) {
    stage->published = own;
    return;
  }
  stage->own = own;
  stage->result = units_of(builder, builder->own_rails);
  for (int32_t unit = own.end; unit < stage->result.end; unit++)
    add_read(builder, stage, member_with(unit, units, builder->ranks), unit,
             (plait_range){unit, unit + 1});
}

/* In an allgather, the block's rank gives the chunk to the ranks of the rails. */
static void add_block_to_rails(plan_builder *builder) {
  plait_range all = {0, builder->plan->unit_count};
  plait_stage *stage = add_in_host(builder, PLAIT_BUFFER_OUT);
  stage->is_routed = true;
  stage->in_arena = builder->ranks > 1;
  if (!stage->in_arena) {
    stage->own = all;
    return;
  }
  stage->published = all;
  /* Routing picks one of these. */
  for (int32_t member = 0; member < builder->ranks; member++)
    add_read(builder, stage, member, 0, units_of(builder, builder->own_rails));
}

/* The ranks of the rails give the chunk to all others or, in a reduce-scatter, to the block's rank.
 */
static void add_rails_to_host(plan_builder *builder) {
  plait_stage *stage = add_in_host(builder, PLAIT_BUFFER_OUT);
  stage->is_routed = builder->state->collective == PLAIT_REDUCE_SCATTER;
  stage->published = units_of(builder, builder->own_rails);
  for (int32_t i = !stage->is_routed; i < builder->ranks; i++) {
    int32_t member = (builder->member + i) % builder->ranks;
    plait_range range = units_of(builder, dealt_to(member, builder->state->rails, builder->ranks));
    add_read(builder, stage, member, range.first, range);
  }
}

static void add_level(plan_builder *builder, int32_t level, bool up) {
  plait_plan *plan = builder->plan;
  const route_state *state = builder->state;
  const plait_chunk_owners *owners = &state->owners;
  int32_t position = topology_of(state)->position_of[state->rank], first = plan->stage_count;
  const plait_tree_node *node = plait_chunk_owners_node(owners, level, position);
  bool is_top = node == owners->tree->nodes;
  plait_stage stage = {.window = plait_chunk_owners_window(owners, node),
                       .reduces = up,
                       .own_index = plait_tree_child_with(owners->tree, node, position),
                       .tier_bottom = level == 0,
                       .tier_top = is_top,
                       .covers_all_ranks = is_top,
                       .tier_ranks = node->tier_ranks,
                       .is_routed = true,
                       .level = level};
  for (int32_t i = 0; i < node->child_count; i++) {
    const plait_tree_node *child = plait_tree_child(owners->tree, node, i);
    stage.source_ranks[i] = child->end - child->first;
  }
  bool is_for_another_rank = state->collective == PLAIT_REDUCE_SCATTER && builder->ranks > 1;
  builder->depth += builder->gap;
  for (int32_t i = 0; i < builder->own_rails.end - builder->own_rails.first; i++) {
    int32_t rail = builder->own_rails.first + i;
    stage.result = units_of(builder, (plait_range){rail, rail + 1});
    stage.target = !up                   ? PLAIT_BUFFER_OUT
                   : !is_top             ? plan->stage_count
                   : is_for_another_rank ? first
                                         : PLAIT_BUFFER_OUT;
    add_after(builder, builder->producer + (builder->stage_per_rail ? i : 0), stage);
  }
  builder->producer = first;
  builder->stage_per_rail = true;
}

/* The pairs come first in a tier, so its first node at each level has the most hosts. */
static int32_t widest_window(const plait_chunk_owners *owners, int32_t level) {
  return plait_chunk_owners_window(owners, plait_chunk_owners_node(owners, level, 0));
}

static void add_stages(plan_builder *builder) {
  const plait_chunk_owners *owners = &builder->state->owners;
  plait_collective collective = builder->state->collective;
  if (collective == PLAIT_ALLGATHER)
    add_block_to_rails(builder);
  else if (builder->ranks > 1)
    add_reduction_in_host(builder);
  builder->depth = 1;
  for (int32_t level = 0; level < owners->level_count && collective != PLAIT_ALLGATHER; level++)
    add_level(builder, level, true);
  for (int32_t level = owners->level_count; level-- > 0 && collective != PLAIT_REDUCE_SCATTER;) {
    add_level(builder, level, false);
    /* The first chunk of a window waits for the last. */
    builder->depth += widest_window(owners, level);
  }
  builder->depth += builder->gap;
  if (collective == PLAIT_REDUCE_SCATTER)
    builder->depth += widest_window(owners, owners->level_count - 1);
  if (builder->ranks > 1) add_rails_to_host(builder);
}

/* A tree of several levels deals chunks evenly enough among the hosts of its lowest nodes if there
 * are this many. */
enum { BALANCED_CHUNKS = 64 };

int32_t plait_multi_tree_chunk_multiple(const plait_topology *topology) {
  return topology->host_count <= PLAIT_FAN_MAX ? topology->host_count : BALANCED_CHUNKS;
}

plait_status plait_plan_multi_tree(plait_plan *plan, const plait_tree *tree,
                                   plait_collective collective, int32_t rank) {
  const plait_topology *topology = tree->topology;
  int32_t host = topology->host_of[rank], ranks = plait_topology_ranks_on(topology, host);
  int32_t levels = plait_chunk_owners_count_levels(tree), rails = plait_topology_rails(topology);
  size_t order_length = (size_t)levels * (size_t)topology->host_count;
  plait_status status =
      plait_plan_reset_owning(plan, 2 * levels * rails + 3,
                              sizeof(route_state) + order_length * sizeof(int32_t) +
                                  3 * (size_t)ranks * sizeof(plait_arena_read));
  if (status != PLAIT_OK) return status;
  route_state *state = plan->owned;
  int32_t *order = (int32_t *)(state + 1);
  *state = (route_state){.collective = collective,
                         .rank = rank,
                         .host = host,
                         .rails = rails,
                         .free_reads = (plait_arena_read *)(order + order_length)};
  bool has_blocks = plait_collective_has_blocks(collective);
  plait_chunk_owners_init(&state->owners, tree, order, has_blocks);

  int32_t member = plait_topology_member(topology, rank);
  plan_builder builder = {.plan = plan,
                          .state = state,
                          .ranks = ranks,
                          .member = member,
                          .rail_units = PLAIT_MAX(ranks / rails, 1),
                          .own_rails = dealt_to(member, rails, ranks),
                          .gap = widest_window(&state->owners, 0) + 2,
                          .producer = -1};
  plan->unit_count = rails * builder.rail_units;
  plan->fewest_parts = rails;
  plan->lag = 1;
  plan->has_partials = levels > 1 && plait_collectives[collective].reduces;
  plan->route = route;
  if (has_blocks) {
    plan->block_of_chunk = block_of_chunk;
    plan->chunks_in_round = (int32_t)state->owners.period * topology->largest_host;
  } else {
    plan->chunk_multiple = plait_multi_tree_chunk_multiple(topology);
  }
  add_stages(&builder);
  return PLAIT_OK;
}
