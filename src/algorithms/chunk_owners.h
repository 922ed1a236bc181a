/* Which host owns a chunk at each node of the tree of hosts. The owner reduces the node's children,
 * and later sends them the result.
 *
 * The hosts under a node own equal intervals of [0, 1), and a chunk is a point there: its number
 * with the bits reversed. So any 2^k consecutive chunks that start at a multiple of 2^k are evenly
 * spaced, and if the node has that many hosts, each of them has another owner. The hosts of the
 * children are interleaved so that a host's interval at a node lies, nearly always, inside its
 * interval at the child. It then need not send the chunks that it owns, and has few peers. A tree
 * of one node simply gives chunks to the hosts in turn. */
#ifndef PLAIT_ALGORITHMS_CHUNK_OWNERS_H
#define PLAIT_ALGORITHMS_CHUNK_OWNERS_H

#include "algorithms/tree.h"

/* Levels count from the nodes just above the hosts, which are level 0. The hosts are level -1. */
typedef struct {
  const plait_tree *tree;
  int32_t level_count;
  /* By level, and then by host: the hosts under each node, in the order of their intervals. */
  int32_t *order;
  /* The points repeat after this many chunks, if that is not 0. */
  uint32_t period;
} plait_chunk_owners;

/* For a tree of several hosts. */
int32_t plait_chunk_owners_count_levels(const plait_tree *tree);
/* `order` has room for all levels. If `periodic`, the period is the shortest in which every host
 * owns a chunk at the top. */
void plait_chunk_owners_init(plait_chunk_owners *owners, const plait_tree *tree, int32_t *order,
                             bool periodic);

/* The node at `level` that holds `position`. */
const plait_tree_node *plait_chunk_owners_node(const plait_chunk_owners *owners, int32_t level,
                                               int32_t position);
/* How many consecutive chunks have different owners at a node. */
int32_t plait_chunk_owners_window(const plait_chunk_owners *owners, const plait_tree_node *node);
int32_t plait_chunk_owner(const plait_chunk_owners *owners, const plait_tree_node *node,
                          int32_t level, uint64_t chunk);
/* Of the chunks of a period that a host owns at the top, this is true for exactly one. */
bool plait_chunk_is_first_of_owner(const plait_chunk_owners *owners, uint64_t chunk);

#endif
