/* A hash table with a first-in, first-out queue for each key. Its nodes are embedded in its items,
 * so no operation can fail, and each takes constant time on average. */
#ifndef PLAIT_P2P_QUEUE_TABLE_H
#define PLAIT_P2P_QUEUE_TABLE_H

#include "base/assert.h"
#include "base/list.h"

typedef struct plait_table_node {
  uint64_t key;
  plait_list same_key;               /* a ring, in order of insertion */
  struct plait_table_node *next_key; /* in the bucket; only a queue's first node has this */
} plait_table_node;

enum { PLAIT_FIRST_BUCKETS = 8 };

typedef struct {
  plait_table_node **buckets; /* each leads to the first nodes of some queues */
  size_t mask, keys;
  plait_table_node *first_buckets[PLAIT_FIRST_BUCKETS];
} plait_queue_table;

/* It must not be moved afterwards. */
void plait_queue_table_init(plait_queue_table *table);
/* A zeroed one is accepted. It does not touch the items. */
void plait_queue_table_free(plait_queue_table *table);

void plait_queue_table_push(plait_queue_table *table, uint64_t key, plait_table_node *node);

/* The pointer that leads to the first node with this key, or the NULL at the end of its bucket. */
static inline plait_table_node **plait_queue_table_find(const plait_queue_table *table,
                                                        uint64_t key) {
  plait_table_node **place = &table->buckets[plait_hash(0, key ^ key >> 32) & table->mask];
  while (*place && (*place)->key != key) place = &(*place)->next_key;
  return place;
}

/* NULL if no node has this key. */
static inline plait_table_node *plait_queue_table_first(const plait_queue_table *table,
                                                        uint64_t key) {
  return table->keys > 0 ? *plait_queue_table_find(table, key) : NULL;
}

/* The same as plait_queue_table_remove, with the result of plait_queue_table_find for its key. */
static inline void plait_queue_table_remove_at(plait_queue_table *table, plait_table_node **place,
                                               plait_table_node *node) {
  PLAIT_ASSERT(*place && (*place)->key == node->key);
  if (plait_list_is_empty(&node->same_key)) {
    *place = node->next_key;
    table->keys--;
    return;
  }
  if (*place == node) {
    *place = PLAIT_CONTAINER(node->same_key.next, plait_table_node, same_key);
    (*place)->next_key = node->next_key;
  }
  plait_list_remove(&node->same_key);
}

/* The node may be anywhere in its queue. */
static inline void plait_queue_table_remove(plait_queue_table *table, plait_table_node *node) {
  plait_queue_table_remove_at(table, plait_queue_table_find(table, node->key), node);
}

#endif
