/* Builds the tree of a topology, from the top down. */
#include "algorithms/tree.h"

#include <stdlib.h>

#include "base/assert.h"
#include "base/error.h"

/* A tier of up to `flat_leaves` leaves is one node; a larger one has levels of up to 2^bits
 * children, and twice that at the bottom, where the pairs are. */
static const struct {
  int32_t flat_leaves, bits;
} radices[PLAIT_SHAPE_COUNT] = {
    [PLAIT_SHAPE_KNOMIAL] = {8, 2},
    [PLAIT_SHAPE_RECURSIVE_DOUBLING] = {8, 2},
    [PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER] = {PLAIT_FAN_MAX, 3},
};

typedef struct {
  plait_tree *tree;
  int32_t host;       /* -1 for the tier of hosts */
  int32_t pairs;      /* the leaves beyond a power of two */
  int32_t ranks;      /* under the whole tier */
  int32_t leaf_parts; /* ranks that hold each leaf */
  int32_t most_parts; /* ranks that may hold the tier's result */
} tier_builder;

int32_t plait_knomial_root_fan_in(int32_t leaves) {
  int32_t bits = radices[PLAIT_SHAPE_KNOMIAL].bits;
  if (leaves <= radices[PLAIT_SHAPE_KNOMIAL].flat_leaves) return leaves - 1;
  return ((1 << bits) - 1) * plait_floor_log2(leaves) / bits;
}

static int32_t leaf_position(const tier_builder *tier, int32_t leaf) {
  const int32_t *start = tier->tree->topology->host_start;
  return tier->host < 0 ? start[leaf] : start[tier->host] + leaf;
}

static void build_tier(plait_tree *tree, plait_tree_node *top, int32_t host, int32_t rails);

static void add_children(const tier_builder *tier, plait_tree_node *node, int32_t count) {
  PLAIT_ASSERT(count >= 2 && count <= PLAIT_FAN_MAX);
  PLAIT_ASSERT(tier->tree->node_count + count <= 2 * tier->tree->topology->size);
  node->first_child = tier->tree->node_count;
  node->child_count = count;
  node->tier_ranks = tier->ranks;
  tier->tree->node_count += count;
}

static void choose_aggregators(const tier_builder *tier, plait_tree_node *node, int32_t radix) {
  const plait_tree_node *child = plait_tree_child(tier->tree, node, 0);
  node->first = child->first;
  node->end = child[node->child_count - 1].end;
  node->aggregating_children = PLAIT_MIN(radix, tier->most_parts / child->parts);
  node->parts = child->parts * node->aggregating_children;
  PLAIT_ASSERT(node->aggregating_children >= 1 && node->aggregating_children <= node->child_count);
  tier->tree->fewest_parts = PLAIT_MIN(tier->tree->fewest_parts, node->parts);
}

static void build_bottom(const tier_builder *tier, plait_tree_node *node, int32_t first,
                         int32_t end, int32_t radix) {
  add_children(tier, node, end - first);
  for (int32_t leaf = first; leaf < end; leaf++) {
    plait_tree_node *child = &tier->tree->nodes[node->first_child + leaf - first];
    *child = (plait_tree_node){
        .first = leaf_position(tier, leaf), .end = leaf_position(tier, leaf + 1), .parts = 1};
    if (tier->host < 0) build_tier(tier->tree, child, leaf, tier->leaf_parts);
  }
  node->tier_bottom = true;
  choose_aggregators(tier, node, radix);
}

/* Builds the node over 2^bits inputs of the perfect binary tree, from `input` on. An input is a
 * leaf, or a pair of leaves. */
static void build_level(const tier_builder *tier, plait_tree_node *node, int32_t input,
                        int32_t bits) {
  int32_t levels = (int32_t)plait_divide_up(bits, radices[tier->tree->shape].bits);
  if (levels == 1) {
    int32_t end = input + (1 << bits);
    build_bottom(tier, node, input + PLAIT_MIN(input, tier->pairs),
                 end + PLAIT_MIN(end, tier->pairs), 1 << bits);
    return;
  }
  int32_t radix = 1 << (bits / levels), below = bits - bits / levels;
  add_children(tier, node, radix);
  for (int32_t i = 0; i < radix; i++)
    build_level(tier, &tier->tree->nodes[node->first_child + i], input + (i << below), below);
  tier->tree->has_partials = true;
  choose_aggregators(tier, node, radix);
}

/* `rails` ranks of each host hold its result, and talk to the other hosts. */
static void build_tier(plait_tree *tree, plait_tree_node *top, int32_t host, int32_t rails) {
  const plait_topology *topology = tree->topology;
  int32_t leaves =
      host < 0 ? topology->host_count : topology->host_start[host + 1] - topology->host_start[host];
  if (leaves == 1) return;
  bool unlimited = tree->shape != PLAIT_SHAPE_KNOMIAL && (host < 0 || topology->host_count == 1);
  tier_builder tier = {.tree = tree,
                       .host = host,
                       .pairs = leaves - (1 << plait_floor_log2(leaves)),
                       .ranks = host < 0 ? topology->size : leaves,
                       .leaf_parts = rails,
                       .most_parts = unlimited ? INT32_MAX : rails};
  if (leaves <= radices[tree->shape].flat_leaves)
    build_bottom(&tier, top, 0, leaves, leaves);
  else
    build_level(&tier, top, 0, plait_floor_log2(leaves));
  top->tier_top = true;
}

static int32_t count_rails(const plait_topology *topology, plait_shape shape) {
  if (shape != PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER) return 1;
  int32_t rails = PLAIT_MIN(topology->smallest_host, PLAIT_MOST_RAILS);
  /* The result of a host with several levels can only be divided into a power of two of parts. */
  return topology->largest_host > radices[shape].flat_leaves ? 1 << plait_floor_log2(rails) : rails;
}

static void assign_parts(plait_tree *tree, const plait_tree_node *node, int32_t part) {
  if (node->child_count == 0) tree->part_of[tree->topology->rank_at[node->first]] = part;
  for (int32_t i = 0; i < node->child_count; i++)
    assign_parts(tree, plait_tree_child(tree, node, i),
                 part + i % node->aggregating_children * (tree->nodes->parts / node->parts));
}

static void assign_blocks(plait_tree *tree) {
  const plait_topology *topology = tree->topology;
  int32_t parts = tree->nodes->parts, *start = tree->part_start;
  assign_parts(tree, tree->nodes, 0);
  for (int32_t rank = 0; rank < topology->size; rank++) start[tree->part_of[rank]]++;
  for (int32_t part = 0; part < parts; part++) start[part + 1] += start[part];
  for (int32_t position = topology->size; position-- > 0;) {
    int32_t rank = topology->rank_at[position];
    tree->blocks[--start[tree->part_of[rank]]] = rank;
  }

  /* Of the collectives over blocks, only gather and scatter use a k-nomial tree. A message there
   * holds the blocks under one child. */
  tree->most_blocks = 1;
  for (const plait_tree_node *node = tree->nodes; node < tree->nodes + tree->node_count; node++) {
    if (tree->shape == PLAIT_SHAPE_KNOMIAL && node != tree->nodes)
      tree->most_blocks = PLAIT_MAX(tree->most_blocks, node->end - node->first);
    if (tree->shape != PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER || node->child_count == 0) continue;
    for (int32_t part = 0, width = parts / node->parts; part < parts; part += width)
      tree->most_blocks = PLAIT_MAX(tree->most_blocks, start[part + width] - start[part]);
  }
}

plait_status plait_tree_init(plait_tree *tree, const plait_topology *topology, plait_shape shape) {
  size_t size = (size_t)topology->size;
  *tree = (plait_tree){.topology = topology,
                       .shape = shape,
                       .nodes = calloc(2 * size, sizeof *tree->nodes),
                       .node_count = 1,
                       .fewest_parts = topology->size,
                       .part_of = calloc(3 * size + 1, sizeof *tree->part_of)};
  if (!tree->nodes || !tree->part_of) {
    plait_tree_free(tree);
    return plait_fail_memory("the tree of ranks");
  }
  tree->blocks = tree->part_of + size;
  tree->part_start = tree->blocks + size;
  *tree->nodes = (plait_tree_node){.end = topology->size, .parts = 1};
  build_tier(tree, tree->nodes, topology->host_count > 1 ? -1 : 0, count_rails(topology, shape));
  assign_blocks(tree);
  return PLAIT_OK;
}

void plait_tree_free(plait_tree *tree) {
  free(tree->nodes);
  free(tree->part_of);
  *tree = (plait_tree){0};
}

int32_t plait_tree_child_with(const plait_tree *tree, const plait_tree_node *node,
                              int32_t position) {
  if (position < node->first || position >= node->end) return -1;
  int32_t index = 0;
  while (plait_tree_child(tree, node, index)->end <= position) index++;
  return index;
}
