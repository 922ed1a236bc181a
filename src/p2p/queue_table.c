/* Inserting, removing and growing. */
#include "p2p/queue_table.h"

#include <stdlib.h>

void plait_queue_table_init(plait_queue_table *table) {
  *table = (plait_queue_table){.buckets = table->first_buckets, .mask = PLAIT_FIRST_BUCKETS - 1};
}

void plait_queue_table_free(plait_queue_table *table) {
  if (table->buckets != table->first_buckets) free(table->buckets);
}

/* Without memory for that, the buckets only get longer. */
__attribute__((noinline)) static void grow(plait_queue_table *table) {
  plait_queue_table larger = {.mask = 2 * table->mask + 1};
  larger.buckets = calloc(larger.mask + 1, sizeof(plait_table_node *));
  if (!larger.buckets) return;
  for (size_t i = 0; i <= table->mask; i++) {
    for (plait_table_node *node = table->buckets[i], *next; node; node = next) {
      next = node->next_key;
      node->next_key = NULL;
      *plait_queue_table_find(&larger, node->key) = node;
    }
  }
  plait_queue_table_free(table);
  table->buckets = larger.buckets;
  table->mask = larger.mask;
}

void plait_queue_table_push(plait_queue_table *table, uint64_t key, plait_table_node *node) {
  plait_table_node **place = plait_queue_table_find(table, key);
  node->key = key;
  node->next_key = NULL;
  if (*place) {
    plait_list_append(&(*place)->same_key, &node->same_key);
    return;
  }
  plait_list_init(&node->same_key);
  *place = node;
  if (++table->keys > table->mask) grow(table);
}
