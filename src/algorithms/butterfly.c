/* The radix-k butterfly over a tree, which serves every collective but alltoall.
 *
 * At each node, one rank from each child meets the others. On the way up they send to the node's
 * owners, and on the way down the owners send to them. Allreduce, reduce and reduce-scatter fold on
 * the way up, and differ in who wants what on the way down. Allgather is reduce-scatter backwards.
 * Broadcast and scatter only go down, and gather only up.
 *
 * With d levels, a split tree takes 2d latencies and a rank sends 2(1 - 1/n) of the tensor, or up
 * to 3 where a tier of several levels is no power of two. Replicas take d latencies. */
#include <string.h>

#include "algorithms/plan.h"

/* This rank's meeting at one of the nodes above it. */
typedef struct {
  const plait_tree_node *node;
  int32_t child; /* that holds this rank */
  int32_t part;  /* of that child's result, which this rank holds */
  int32_t digit; /* which owner this rank is, or -1 */
  int32_t members[PLAIT_FAN_MAX];
} meeting;

typedef struct {
  plait_plan *plan;
  const plait_tree *tree;
  plait_collective collective;
  int32_t root_position;  /* -1 without a root */
  plait_range wanted;     /* what this rank's output covers */
  int32_t buffer;         /* where this rank's data is so far */
  plait_range held;       /* and what it covers */
  int32_t depth, present; /* the nodes above this rank, and how many of them it meets at */
  meeting meetings[PLAIT_DEPTH_MAX];
} builder;

static const plait_range nothing = {0, 0};

static plait_range intersect(plait_range a, plait_range b) {
  return (plait_range){PLAIT_MAX(a.first, b.first), PLAIT_MIN(a.end, b.end)};
}

static plait_range join(plait_range a, plait_range b) {
  if (plait_range_is_empty(a)) return b;
  if (plait_range_is_empty(b)) return a;
  return (plait_range){PLAIT_MIN(a.first, b.first), PLAIT_MAX(a.end, b.end)};
}

/* A lone owner is on the root's side, which saves a rooted collective the way back. */
static int32_t owning_child(const builder *b, const plait_tree_node *node, int32_t digit) {
  if (node->owners > 1) return digit;
  int32_t child = plait_tree_child_with(b->tree, node, b->root_position);
  return PLAIT_MAX(child, 0);
}

static int32_t holder(const builder *b, const plait_tree_node *node, int32_t part) {
  while (node->child_count > 0) {
    int32_t child = owning_child(b, node, part % node->owners);
    part /= node->owners;
    node = plait_tree_child(b->tree, node, child);
  }
  return b->tree->topology->rank_at[node->first];
}

static int32_t owner(const builder *b, const meeting *m, int32_t digit) {
  return m->members[owning_child(b, m->node, digit)];
}

static void find_meetings(builder *b, int32_t position) {
  const plait_tree_node *path[PLAIT_DEPTH_MAX];
  for (const plait_tree_node *node = b->tree->nodes; node->child_count > 0;) {
    path[b->depth++] = node;
    node = plait_tree_child(b->tree, node, plait_tree_child_with(b->tree, node, position));
  }
  for (int32_t part = 0; b->present < b->depth;) {
    const plait_tree_node *node = path[b->depth - 1 - b->present];
    meeting *m = &b->meetings[b->present++];
    *m = (meeting){.node = node,
                   .child = plait_tree_child_with(b->tree, node, position),
                   .part = part,
                   .digit = -1};
    for (int32_t child = 0; child < node->child_count; child++)
      m->members[child] = holder(b, plait_tree_child(b->tree, node, child), part);
    for (int32_t digit = 0; digit < node->owners; digit++)
      if (owning_child(b, node, digit) == m->child) m->digit = digit;
    if (m->digit < 0) break;
    part = part * node->owners + m->digit;
  }
}

/* The parts of the top node that an owner's share spans. */
static plait_range share_in_parts(const builder *b, const meeting *m, int32_t digit) {
  if (b->tree->shape != PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER) return (plait_range){0, 1};
  int32_t width = b->tree->nodes->parts / m->node->parts;
  int32_t first = (m->part * m->node->owners + digit) * width;
  return (plait_range){first, first + width};
}

static plait_range share(const builder *b, const meeting *m, int32_t digit) {
  plait_range parts = share_in_parts(b, m, digit);
  if (!b->plan->blocks) return parts;
  return (plait_range){b->tree->part_start[parts.first], b->tree->part_start[parts.end]};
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

/* The blocks in an owner's share whose ranks are under `child`. The ranks under a node differ only
 * in the digits of their parts that it and its descendants choose, so these lie in one part. */
static plait_range blocks_under(const builder *b, const meeting *m, int32_t digit, int32_t child) {
  const plait_tree *tree = b->tree;
  const plait_tree_node *below = plait_tree_child(tree, m->node, child);
  plait_range parts = share_in_parts(b, m, digit);
  int32_t part = parts.first +
                 tree->part_of[tree->topology->rank_at[below->first]] % (parts.end - parts.first);
  return (plait_range){find_block(tree, part, below->first), find_block(tree, part, below->end)};
}

/* What an owner sends to the member from `child` on the way down. */
static plait_range going_down(const builder *b, const meeting *m, int32_t digit, int32_t child) {
  switch (b->collective) {
    case PLAIT_REDUCE:
      if (plait_tree_child_with(b->tree, m->node, b->root_position) != child) return nothing;
      break;
    case PLAIT_REDUCE_SCATTER:
    case PLAIT_SCATTER:
      return blocks_under(b, m, digit, child);
    default:
      if (b->tree->shape == PLAIT_SHAPE_RECURSIVE_DOUBLING && child % m->node->owners != digit)
        return nothing;
  }
  return share(b, m, digit);
}

/* What the member from `child` sends to an owner on the way up. */
static plait_range going_up(const builder *b, const meeting *m, int32_t digit, int32_t child) {
  bool collects = b->collective == PLAIT_ALLGATHER || b->collective == PLAIT_GATHER;
  return collects ? blocks_under(b, m, digit, child) : share(b, m, digit);
}

static void add_transfer(plait_transfer *transfers, int32_t *count, int32_t peer,
                         plait_range range) {
  if (!plait_range_is_empty(range)) transfers[(*count)++] = (plait_transfer){peer, range};
}

static plait_stage *begin_stage(builder *b, int32_t delay) {
  plait_stage *stage = &b->plan->stages[b->plan->stage_count];
  memset(stage, 0, offsetof(plait_stage, sends));
  stage->delay = stage->last_read = delay;
  stage->source = b->buffer;
  stage->target = PLAIT_BUFFER_OUT;
  return stage;
}

/* `result` is what this rank holds after the stage. Values go to the output once they are final
 * and belong there; others wait in the stage's own buffer. */
static void end_stage(builder *b, plait_stage *stage, plait_range result) {
  if (!plait_range_is_empty(result)) {
    bool final = !stage->reduces || stage->last;
    bool belongs = result.first >= b->wanted.first && result.end <= b->wanted.end;
    stage->target = final && belongs ? PLAIT_BUFFER_OUT : b->plan->stage_count;
    stage->result = result;
    b->plan->has_scratch |= stage->target >= 0;
    if (stage->reduces || stage->target != stage->source)
      stage->own = intersect(stage->own, b->held);
    else
      stage->own = nothing;
    b->buffer = stage->target;
    b->held = result;
  } else if (stage->send_count == 0) {
    return;
  } else {
    stage->own = nothing;
  }
  if (stage->source >= 0) b->plan->stages[stage->source].last_read = stage->delay;
  b->plan->stage_count++;
}

/* What the receives and `own` cover together, or nothing if the data can stay where it is. */
static plait_range gathered(const plait_stage *stage) {
  plait_range result = stage->receive_count > 0 ? stage->own : nothing;
  for (int32_t i = 0; i < stage->receive_count; i++)
    result = join(result, stage->receives[i].range);
  return result;
}

static void go_up(builder *b, const meeting *m, int32_t delay) {
  const plait_tree_node *node = m->node;
  plait_stage *stage = begin_stage(b, delay);
  /* Each member starts with another owner, so that none is swamped. */
  for (int32_t i = 1; i <= node->owners; i++) {
    int32_t digit = (m->child + i) % node->owners;
    if (digit != m->digit)
      add_transfer(stage->sends, &stage->send_count, owner(b, m, digit),
                   going_up(b, m, digit, m->child));
  }
  for (int32_t child = 0; m->digit >= 0 && child < node->child_count; child++) {
    const plait_tree_node *below = plait_tree_child(b->tree, node, child);
    plait_range range = going_up(b, m, m->digit, child);
    stage->source_ranks[child] = below->end - below->first;
    if (child == m->child)
      stage->own = range;
    else
      add_transfer(stage->receives, &stage->receive_count, m->members[child], range);
  }
  bool reduces = plait_collectives[b->collective].reduces;
  stage->reduces = reduces && m->digit >= 0;
  stage->opens_tier = node->opens_tier;
  stage->closes_tier = node->closes_tier;
  stage->last = node == b->tree->nodes;
  stage->own_index = m->child;
  stage->tier_ranks = node->tier_ranks;
  end_stage(b, stage, gathered(stage));
}

static void go_down(builder *b, const meeting *m, int32_t delay) {
  const plait_tree_node *node = m->node;
  plait_stage *stage = begin_stage(b, delay);
  for (int32_t i = 1; m->digit >= 0 && i < node->child_count; i++) {
    int32_t child = (m->child + i) % node->child_count;
    add_transfer(stage->sends, &stage->send_count, m->members[child],
                 going_down(b, m, m->digit, child));
  }
  for (int32_t digit = 0; digit < node->owners; digit++) {
    plait_range range = going_down(b, m, digit, m->child);
    if (digit == m->digit)
      stage->own = range;
    else
      add_transfer(stage->receives, &stage->receive_count, owner(b, m, digit), range);
  }
  end_stage(b, stage, gathered(stage));
}

static plait_range extent_range(const builder *b, plait_extent extent, int32_t rank) {
  if (extent != PLAIT_OWN_BLOCK) return (plait_range){0, b->plan->unit_count};
  const plait_tree *tree = b->tree;
  int32_t unit = find_block(tree, tree->part_of[rank], tree->topology->position_of[rank]);
  return (plait_range){unit, unit + 1};
}

plait_status plait_plan_butterfly(plait_plan *plan, const plait_tree *tree,
                                  plait_collective collective, int32_t rank, int32_t root) {
  const plait_collective_info *info = &plait_collectives[collective];
  const plait_topology *topology = tree->topology;
  builder b;
  memset(&b, 0, offsetof(builder, meetings));
  b.plan = plan;
  b.tree = tree;
  b.collective = collective;
  b.root_position = plait_collective_is_rooted(collective) ? topology->position_of[root] : -1;
  find_meetings(&b, topology->position_of[rank]);

  plait_status status = plait_plan_reset(plan, 2 * b.present + 1);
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
  b.buffer = PLAIT_BUFFER_IN;
  b.held = info->root_in && rank != root ? nothing : extent_range(&b, info->in, rank);
  b.wanted = info->root_out && rank != root ? nothing : extent_range(&b, info->out, rank);

  for (int32_t level = 0; level < b.present && !info->root_in; level++)
    go_up(&b, &b.meetings[level], level);
  for (int32_t level = b.present; level-- > 0 && collective != PLAIT_GATHER;)
    go_down(&b, &b.meetings[level], 2 * b.depth - 1 - level);
  if (b.buffer != PLAIT_BUFFER_OUT && collective != PLAIT_BROADCAST) {
    plait_stage *stage = begin_stage(&b, 2 * b.depth);
    stage->own = b.wanted;
    end_stage(&b, stage, b.wanted);
  }
  return PLAIT_OK;
}
