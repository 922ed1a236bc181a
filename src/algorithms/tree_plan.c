/* Three algorithms that share the exchange pattern of a radix-k butterfly network: at each level,
 * the ranks exchange data in groups of up to k. They serve every collective except alltoall and
 * long broadcasts.
 *
 * Each needs the tree of its name (tree.h), and works for any number of ranks on any hosts. For n
 * ranks in a tree of d levels, they cost:
 *
 * - K-nomial tree: d latencies in one direction, and the fewest messages, n - 1. In a reduce or a
 *   broadcast the root receives or sends the whole tensor k - 1 times at each level.
 * - Recursive doubling, at radix k: d latencies for an allreduce. Each rank sends the whole tensor
 *   up to k - 1 times at each level.
 * - Reduce-scatter and allgather (Rabenseifner's algorithm): 2d latencies for an allreduce. Each
 *   rank sends 2(1 - 1/n) times the tensor, or up to 3 times where a tier of several levels is not
 *   a power of two.
 *
 * At each node of the tree, one rank from each child takes part in an exchange, and some of these
 * members are the node's aggregators. On the way up all members send to the aggregators, and on the
 * way down the aggregators send to the members. Allreduce, reduce and reduce-scatter reduce on the
 * way up, and differ in what each rank needs on the way down. Allgather is reduce-scatter
 * backwards. Broadcast and scatter only go down, and gather only goes up. */
#include <string.h>

#include "algorithms/plan.h"
#include "base/assert.h"

/* The exchange in which this rank takes part at one of the nodes above it. */
typedef struct {
  const plait_tree_node *node;
  int32_t child;                  /* the child that this rank is under */
  int32_t part;                   /* the part of that child's result that this rank holds */
  int32_t aggregator;             /* this rank's index among the exchange's aggregators, or -1 */
  int32_t members[PLAIT_FAN_MAX]; /* the rank from each child */
} node_exchange;

typedef struct {
  plait_plan *plan;
  const plait_tree *tree;
  plait_collective collective;
  int32_t root_position;         /* -1 without a root */
  plait_range output_range;      /* what this rank's output covers */
  int32_t buffer;                /* where this rank's data is so far */
  plait_range buffer_range;      /* and what it covers */
  int32_t depth, exchange_count; /* the nodes above this rank, and at how many it takes part */
  node_exchange exchanges[PLAIT_DEPTH_MAX];
} plan_builder;

static const plait_range empty_range = {0, 0};

static plait_range intersect(plait_range a, plait_range b) {
  return (plait_range){PLAIT_MAX(a.first, b.first), PLAIT_MIN(a.end, b.end)};
}

/* A node's only aggregator is on the root's side, so the result need not be sent back to the root.
 */
static int32_t child_of_aggregator(const plan_builder *builder, const plait_tree_node *node,
                                   int32_t aggregator) {
  if (node->aggregating_children > 1) return aggregator;
  int32_t child = plait_tree_child_with(builder->tree, node, builder->root_position);
  return PLAIT_MAX(child, 0);
}

static int32_t rank_holding(const plan_builder *builder, const plait_tree_node *node,
                            int32_t part) {
  while (node->child_count > 0) {
    int32_t child = child_of_aggregator(builder, node, part % node->aggregating_children);
    part /= node->aggregating_children;
    node = plait_tree_child(builder->tree, node, child);
  }
  return builder->tree->topology->rank_at[node->first];
}

static int32_t aggregator_rank(const plan_builder *builder, const node_exchange *exchange,
                               int32_t aggregator) {
  return exchange->members[child_of_aggregator(builder, exchange->node, aggregator)];
}

static void find_exchanges(plan_builder *builder, int32_t position) {
  const plait_tree_node *path[PLAIT_DEPTH_MAX];
  for (const plait_tree_node *node = builder->tree->nodes; node->child_count > 0;) {
    PLAIT_ASSERT(builder->depth < PLAIT_DEPTH_MAX);
    path[builder->depth++] = node;
    node =
        plait_tree_child(builder->tree, node, plait_tree_child_with(builder->tree, node, position));
  }
  for (int32_t part = 0; builder->exchange_count < builder->depth;) {
    const plait_tree_node *node = path[builder->depth - 1 - builder->exchange_count];
    node_exchange *exchange = &builder->exchanges[builder->exchange_count++];
    *exchange = (node_exchange){.node = node,
                                .child = plait_tree_child_with(builder->tree, node, position),
                                .part = part,
                                .aggregator = -1};
    for (int32_t child = 0; child < node->child_count; child++)
      exchange->members[child] =
          rank_holding(builder, plait_tree_child(builder->tree, node, child), part);
    for (int32_t aggregator = 0; aggregator < node->aggregating_children; aggregator++)
      if (child_of_aggregator(builder, node, aggregator) == exchange->child)
        exchange->aggregator = aggregator;
    if (exchange->aggregator < 0) break;
    part = part * node->aggregating_children + exchange->aggregator;
  }
}

/* The parts of the top node that an aggregator is responsible for. */
static plait_range aggregator_parts(const plan_builder *builder, const node_exchange *exchange,
                                    int32_t aggregator) {
  if (builder->tree->shape != PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER) return (plait_range){0, 1};
  int32_t width = builder->tree->nodes->parts / exchange->node->parts;
  int32_t first = (exchange->part * exchange->node->aggregating_children + aggregator) * width;
  return (plait_range){first, first + width};
}

static plait_range aggregator_range(const plan_builder *builder, const node_exchange *exchange,
                                    int32_t aggregator) {
  plait_range parts = aggregator_parts(builder, exchange, aggregator);
  if (!builder->plan->blocks) return parts;
  return (plait_range){builder->tree->part_start[parts.first],
                       builder->tree->part_start[parts.end]};
}

/* The first unit of `part` whose rank is at `position` or after it. */
static int32_t find_block(const plait_tree *tree, int32_t part, int32_t position) {
  int32_t low = tree->part_start[part], high = tree->part_start[part + 1];
  while (low < high) {
    int32_t middle = low + (high - low) / 2;
    if (tree->topology->position_of[tree->blocks[middle]] < position)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

/* The blocks in an aggregator's range whose ranks are under `child`. Write the number of a part
 * with one digit for each level. The ranks under a node differ only in the digits of that node and
 * its descendants, so these blocks lie in one part. */
static plait_range blocks_under(const plan_builder *builder, const node_exchange *exchange,
                                int32_t aggregator, int32_t child) {
  const plait_tree *tree = builder->tree;
  const plait_tree_node *below = plait_tree_child(tree, exchange->node, child);
  plait_range parts = aggregator_parts(builder, exchange, aggregator);
  int32_t part = parts.first +
                 tree->part_of[tree->topology->rank_at[below->first]] % (parts.end - parts.first);
  return (plait_range){find_block(tree, part, below->first), find_block(tree, part, below->end)};
}

/* What an aggregator sends to the member from `child` on the way down. */
static plait_range range_sent_down(const plan_builder *builder, const node_exchange *exchange,
                                   int32_t aggregator, int32_t child) {
  switch (builder->collective) {
    case PLAIT_REDUCE:
      if (plait_tree_child_with(builder->tree, exchange->node, builder->root_position) != child)
        return empty_range;
      break;
    case PLAIT_REDUCE_SCATTER:
    case PLAIT_SCATTER:
      return blocks_under(builder, exchange, aggregator, child);
    default:
      if (builder->tree->shape == PLAIT_SHAPE_RECURSIVE_DOUBLING &&
          child % exchange->node->aggregating_children != aggregator)
        return empty_range;
  }
  return aggregator_range(builder, exchange, aggregator);
}

/* What the member from `child` sends to an aggregator on the way up. */
static plait_range range_sent_up(const plan_builder *builder, const node_exchange *exchange,
                                 int32_t aggregator, int32_t child) {
  bool collects = builder->collective == PLAIT_ALLGATHER || builder->collective == PLAIT_GATHER;
  return collects ? blocks_under(builder, exchange, aggregator, child)
                  : aggregator_range(builder, exchange, aggregator);
}

static void add_transfer(plait_transfer *transfers, int32_t *count, int32_t peer,
                         plait_range range) {
  if (plait_range_is_empty(range)) return;
  PLAIT_ASSERT(*count < PLAIT_FAN_MAX - 1);
  transfers[(*count)++] = (plait_transfer){.peer = peer, .range = range};
}

static plait_stage *begin_stage(plan_builder *builder, int32_t depth) {
  PLAIT_ASSERT(builder->plan->stage_count < builder->plan->capacity);
  plait_stage *stage = &builder->plan->stages[builder->plan->stage_count];
  memset(stage, 0, offsetof(plait_stage, sends));
  stage->depth = depth;
  stage->source = builder->buffer;
  stage->target = PLAIT_BUFFER_OUT;
  return stage;
}

/* `result` is what this rank holds after the stage. Values go to the output once they are final
 * and belong there; others wait in the stage's own buffer. */
static void end_stage(plan_builder *builder, plait_stage *stage, plait_range result) {
  if (!plait_range_is_empty(result)) {
    bool final = !stage->reduces || stage->covers_all_ranks;
    bool belongs =
        result.first >= builder->output_range.first && result.end <= builder->output_range.end;
    stage->target = final && belongs ? PLAIT_BUFFER_OUT : builder->plan->stage_count;
    stage->result = result;
    if (stage->reduces || stage->target != stage->source)
      stage->own = intersect(stage->own, builder->buffer_range);
    else
      stage->own = empty_range;
    builder->buffer = stage->target;
    builder->buffer_range = result;
  } else if (stage->send_count == 0) {
    return;
  } else {
    stage->own = empty_range;
  }
  builder->plan->stage_count++;
}

/* What the receives and `own` cover together. It is empty if the data can stay where it is. */
static plait_range combined_range(const plait_stage *stage) {
  plait_range result = stage->receive_count > 0 ? stage->own : empty_range;
  for (int32_t i = 0; i < stage->receive_count; i++)
    result = plait_range_spanning(result, stage->receives[i].range);
  return result;
}

static void add_up_stage(plan_builder *builder, const node_exchange *exchange, int32_t depth) {
  const plait_tree_node *node = exchange->node;
  plait_stage *stage = begin_stage(builder, depth);
  /* Each member starts with a different aggregator, so that they do not all send to the same one at
   * once. */
  for (int32_t i = 1; i <= node->aggregating_children; i++) {
    int32_t aggregator = (exchange->child + i) % node->aggregating_children;
    if (aggregator != exchange->aggregator)
      add_transfer(stage->sends, &stage->send_count, aggregator_rank(builder, exchange, aggregator),
                   range_sent_up(builder, exchange, aggregator, exchange->child));
  }
  for (int32_t child = 0; exchange->aggregator >= 0 && child < node->child_count; child++) {
    const plait_tree_node *below = plait_tree_child(builder->tree, node, child);
    plait_range range = range_sent_up(builder, exchange, exchange->aggregator, child);
    stage->source_ranks[child] = below->end - below->first;
    if (child == exchange->child)
      stage->own = range;
    else
      add_transfer(stage->receives, &stage->receive_count, exchange->members[child], range);
  }
  bool reduces = plait_collectives[builder->collective].reduces;
  stage->reduces = reduces && exchange->aggregator >= 0;
  stage->tier_bottom = node->tier_bottom;
  stage->tier_top = node->tier_top;
  stage->covers_all_ranks = node == builder->tree->nodes;
  stage->own_index = exchange->child;
  stage->tier_ranks = node->tier_ranks;
  end_stage(builder, stage, combined_range(stage));
}

static void add_down_stage(plan_builder *builder, const node_exchange *exchange, int32_t depth) {
  const plait_tree_node *node = exchange->node;
  plait_stage *stage = begin_stage(builder, depth);
  for (int32_t i = 1; exchange->aggregator >= 0 && i < node->child_count; i++) {
    int32_t child = (exchange->child + i) % node->child_count;
    add_transfer(stage->sends, &stage->send_count, exchange->members[child],
                 range_sent_down(builder, exchange, exchange->aggregator, child));
  }
  for (int32_t aggregator = 0; aggregator < node->aggregating_children; aggregator++) {
    plait_range range = range_sent_down(builder, exchange, aggregator, exchange->child);
    if (aggregator == exchange->aggregator)
      stage->own = range;
    else
      add_transfer(stage->receives, &stage->receive_count,
                   aggregator_rank(builder, exchange, aggregator), range);
  }
  end_stage(builder, stage, combined_range(stage));
}

static plait_range extent_range(const plan_builder *builder, plait_operand_kind kind,
                                int32_t rank) {
  if (kind != PLAIT_OWN_BLOCK) return (plait_range){0, builder->plan->unit_count};
  const plait_tree *tree = builder->tree;
  int32_t unit = find_block(tree, tree->part_of[rank], tree->topology->position_of[rank]);
  return (plait_range){unit, unit + 1};
}

plait_status plait_plan_on_tree(plait_plan *plan, const plait_tree *tree,
                                plait_collective collective, int32_t rank, int32_t root) {
  const plait_collective_info *info = &plait_collectives[collective];
  const plait_topology *topology = tree->topology;
  plan_builder builder;
  memset(&builder, 0, offsetof(plan_builder, exchanges));
  builder.plan = plan;
  builder.tree = tree;
  builder.collective = collective;
  builder.root_position = plait_collective_is_rooted(collective) ? topology->position_of[root] : -1;
  find_exchanges(&builder, topology->position_of[rank]);

  plait_status status = plait_plan_reset(plan, 2 * builder.exchange_count + 1);
  if (status != PLAIT_OK) return status;
  if (plait_collective_has_blocks(collective)) {
    plan->blocks = tree->blocks;
    plan->unit_count = topology->size;
    plan->most_blocks = tree->most_blocks;
  } else if (tree->shape == PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER) {
    plan->unit_count = tree->nodes->parts;
    plan->fewest_parts = tree->fewest_parts;
  }
  plan->overwrites_sent = tree->shape == PLAIT_SHAPE_RECURSIVE_DOUBLING;
  plan->has_partials = tree->has_partials && info->reduces;
  builder.buffer = PLAIT_BUFFER_IN;
  builder.buffer_range =
      info->root_in && rank != root ? empty_range : extent_range(&builder, info->in, rank);
  builder.output_range =
      info->root_out && rank != root ? empty_range : extent_range(&builder, info->out, rank);

  for (int32_t level = 0; level < builder.exchange_count && !info->root_in; level++)
    add_up_stage(&builder, &builder.exchanges[level], level);
  for (int32_t level = builder.exchange_count; level-- > 0 && collective != PLAIT_GATHER;)
    add_down_stage(&builder, &builder.exchanges[level], 2 * builder.depth - 1 - level);
  if (builder.buffer != PLAIT_BUFFER_OUT && collective != PLAIT_BROADCAST) {
    plait_stage *stage = begin_stage(&builder, 2 * builder.depth);
    stage->own = builder.output_range;
    end_stage(&builder, stage, builder.output_range);
  }
  return PLAIT_OK;
}
