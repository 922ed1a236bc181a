/* Orders the hosts under each node, and finds the owner of a chunk. */
#include "algorithms/chunk_owners.h"

static int32_t first_host(const plait_tree *tree, const plait_tree_node *node) {
  return tree->topology->host_of[tree->topology->rank_at[node->first]];
}

static int32_t hosts_under(const plait_tree *tree, const plait_tree_node *node) {
  const plait_topology *topology = tree->topology;
  return topology->host_of[topology->rank_at[node->end - 1]] + 1 - first_host(tree, node);
}

static int32_t *order_of(const plait_chunk_owners *owners, const plait_tree_node *node,
                         int32_t level) {
  return owners->order + (size_t)level * (size_t)owners->tree->topology->host_count +
         first_host(owners->tree, node);
}

int32_t plait_chunk_owners_count_levels(const plait_tree *tree) {
  int32_t count = 1;
  for (const plait_tree_node *node = tree->nodes; !node->tier_bottom; count++)
    node = plait_tree_child(tree, node, 0);
  return count;
}

/* Merges the children's hosts by the middles of their intervals. */
static void order_hosts(const plait_chunk_owners *owners, const plait_tree_node *node,
                        int32_t level) {
  const plait_tree *tree = owners->tree;
  const plait_tree_node *children = plait_tree_child(tree, node, 0);
  int64_t taken[PLAIT_FAN_MAX] = {0}, counts[PLAIT_FAN_MAX] = {0};
  for (int32_t child = 0; child < node->child_count; child++) {
    counts[child] = hosts_under(tree, &children[child]);
    if (level > 0) order_hosts(owners, &children[child], level - 1);
  }
  for (int32_t index = 0; index < hosts_under(tree, node); index++) {
    int32_t next = 0;
    for (int32_t child = 1; child < node->child_count; child++)
      if ((2 * taken[child] + 1) * counts[next] < (2 * taken[next] + 1) * counts[child])
        next = child;
    order_of(owners, node, level)[index] =
        level > 0 ? order_of(owners, &children[next], level - 1)[taken[next]]
                  : first_host(tree, &children[next]);
    taken[next]++;
  }
}

void plait_chunk_owners_init(plait_chunk_owners *owners, const plait_tree *tree, int32_t *order,
                             bool periodic) {
  *owners = (plait_chunk_owners){tree, plait_chunk_owners_count_levels(tree), order, 0};
  order_hosts(owners, tree->nodes, owners->level_count - 1);
  if (!periodic) return;
  owners->period = (uint32_t)plait_chunk_owners_window(owners, tree->nodes);
  if (owners->period < (uint32_t)tree->topology->host_count) owners->period *= 2;
}

const plait_tree_node *plait_chunk_owners_node(const plait_chunk_owners *owners, int32_t level,
                                               int32_t position) {
  const plait_tree *tree = owners->tree;
  const plait_tree_node *node = tree->nodes;
  for (int32_t above = owners->level_count - 1; above > level; above--)
    node = plait_tree_child(tree, node, plait_tree_child_with(tree, node, position));
  return node;
}

int32_t plait_chunk_owners_window(const plait_chunk_owners *owners, const plait_tree_node *node) {
  int32_t hosts = hosts_under(owners->tree, node);
  return owners->level_count == 1 ? hosts : 1 << plait_floor_log2(hosts);
}

/* In units of 2^-32. */
static uint64_t point_of(const plait_chunk_owners *owners, uint64_t chunk) {
  uint32_t bits = __builtin_bswap32((uint32_t)chunk & (owners->period - 1));
  bits = (bits & 0x0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f);
  bits = (bits & 0x33333333) << 2 | (bits >> 2 & 0x33333333);
  return (bits & 0x55555555) << 1 | (bits >> 1 & 0x55555555);
}

int32_t plait_chunk_owner(const plait_chunk_owners *owners, const plait_tree_node *node,
                          int32_t level, uint64_t chunk) {
  if (level < 0) return first_host(owners->tree, node);
  uint64_t hosts = (uint64_t)hosts_under(owners->tree, node);
  uint64_t index = owners->level_count == 1 ? chunk % hosts : point_of(owners, chunk) * hosts >> 32;
  return order_of(owners, node, level)[index];
}

bool plait_chunk_is_first_of_owner(const plait_chunk_owners *owners, uint64_t chunk) {
  if (owners->level_count == 1) return true;
  uint64_t hosts = (uint64_t)owners->tree->topology->host_count, point = point_of(owners, chunk);
  uint64_t spacing = (UINT64_C(1) << 32) / owners->period;
  return point == 0 || (point - spacing) * hosts >> 32 != point * hosts >> 32;
}
