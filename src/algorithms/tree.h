/* The fixed order of reduction, as a tree whose nodes take several of its binary steps at once.
 *
 * A tier (the ranks of a host, or the hosts) with 2^m + r leaves combines the first 2r in pairs and
 * then forms a perfect tree. Any radix can follow that order, so every shape gives the same bits.
 * A node's result is held by `owners` of its children, and so, all the way down, by `parts` ranks.
 */
#ifndef PLAIT_ALGORITHMS_TREE_H
#define PLAIT_ALGORITHMS_TREE_H

#include "algorithms/topology.h"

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
  int32_t owners, parts;
  int32_t tier_ranks;
  bool opens_tier, closes_tier;
} plait_tree_node;

typedef struct {
  const plait_topology *topology;
  plait_shape shape;
  plait_tree_node *nodes; /* the top is first */
  int32_t node_count;
  int32_t fewest_parts; /* of any node with children */
  bool has_partials;    /* some tier has more than one level */

  /* Collectives over blocks give each rank's block to a part of the top node, near that rank. */
  int32_t *part_of;    /* by rank */
  int32_t *blocks;     /* the ranks, by part and then by position */
  int32_t *part_start; /* by part, and one more: an index into `blocks` */
  int32_t most_blocks; /* in one message */
} plait_tree;

/* Borrows the topology. */
plait_status plait_tree_init(plait_tree *tree, const plait_topology *topology, plait_shape shape);
void plait_tree_free(plait_tree *tree);

/* About how many children the top of a single tree meets, over all the levels of a tier. */
int32_t plait_tree_copies(int32_t leaves);

static inline const plait_tree_node *plait_tree_child(const plait_tree *tree,
                                                      const plait_tree_node *node, int32_t index) {
  return &tree->nodes[node->first_child + index];
}

/* The index of the child that holds `position`, or -1. */
int32_t plait_tree_child_with(const plait_tree *tree, const plait_tree_node *node,
                              int32_t position);

#endif
