/* The reduction tree, which fixes the order in which the ranks' values are combined.
 *
 * A reduction has up to two tiers: the ranks inside each host, and then the hosts. A tier with
 * 2^m + r leaves combines the first 2r in pairs, and the 2^m values that remain as a perfect binary
 * tree. A node of a plait_tree takes several of those binary steps at once. Any radix can follow
 * the same order, so every shape of tree gives the same bits.
 *
 * The shapes differ in how many ranks compute a node's result. Those ranks are its aggregators. */
#ifndef PLAIT_ALGORITHMS_TREE_H
#define PLAIT_ALGORITHMS_TREE_H

#include "algorithms/topology.h"

/* The most children of a node, and the most levels of a tree. */
enum { PLAIT_FAN_MAX = 16, PLAIT_DEPTH_MAX = 20 };

typedef enum {
  PLAIT_SHAPE_KNOMIAL,                  /* one rank holds a node's result: the fewest messages */
  PLAIT_SHAPE_RECURSIVE_DOUBLING,       /* several hold all of it: the fewest latencies */
  PLAIT_SHAPE_REDUCE_SCATTER_ALLGATHER, /* several hold a part each: the fewest bytes */
  PLAIT_SHAPE_COUNT
} plait_shape;

typedef struct {
  int32_t first, end; /* the positions under it */
  int32_t first_child, child_count;
  /* How many of the children supply aggregators. Every rank that holds such a child's result is
   * one. */
  int32_t aggregating_children;
  /* How many ranks hold the node's result, each a part of it or, in recursive doubling, a copy. */
  int32_t parts;
  int32_t tier_ranks;         /* the ranks under the node's whole tier */
  bool tier_bottom, tier_top; /* it is at the bottom of its tier, or at the top */
} plait_tree_node;

typedef struct {
  const plait_topology *topology;
  plait_shape shape;
  plait_tree_node *nodes; /* the top is first */
  int32_t node_count;
  int32_t fewest_parts; /* of any node with children */
  bool has_partials;    /* some tier has more than one level */

  /* In a collective over blocks, each rank's block is assigned to one part of the top node, whose
   * aggregator is near that rank. */
  int32_t *part_of;    /* by rank */
  int32_t *blocks;     /* the ranks, by part and then by position */
  int32_t *part_start; /* by part: its first index in `blocks`, with one entry after the last */
  int32_t most_blocks; /* in one message */
} plait_tree;

/* The topology must outlive the tree. */
plait_status plait_tree_init(plait_tree *tree, const plait_topology *topology, plait_shape shape);
void plait_tree_free(plait_tree *tree);

/* About how many messages the root of a k-nomial tree receives, over all levels of a tier. */
int32_t plait_knomial_root_fan_in(int32_t leaves);

static inline const plait_tree_node *plait_tree_child(const plait_tree *tree,
                                                      const plait_tree_node *node, int32_t index) {
  return &tree->nodes[node->first_child + index];
}

/* The index of the child that holds `position`, or -1. */
int32_t plait_tree_child_with(const plait_tree *tree, const plait_tree_node *node,
                              int32_t position);

#endif
