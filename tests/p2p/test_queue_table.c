/* The hash table of queues, against a plain array that is searched from end to end. */
#include <criterion/criterion.h>

#include "p2p/queue_table.h"

typedef struct {
  plait_table_node node;
  uint64_t key;
  int64_t pushed_at; /* or 0 while it is not in the table */
} item;

enum { ITEMS = 300, STEPS = 20000 };

static const plait_table_node *oldest_with(const item *items, uint64_t key) {
  const item *oldest = NULL;
  for (const item *i = items; i < items + ITEMS; i++)
    if (i->pushed_at && i->key == key && (!oldest || i->pushed_at < oldest->pushed_at)) oldest = i;
  return oldest ? &oldest->node : NULL;
}

static uint64_t random_below(uint64_t *state, uint64_t bound) {
  *state = plait_hash(*state, 1);
  return (*state >> 16) % bound;
}

/* Few keys make long queues, and many make the table grow. */
Test(queue_table, gives_the_oldest_node_of_a_key_after_any_pushes_and_removals) {
  for (uint64_t keys = 1; keys <= 1000; keys *= 10) {
    item items[ITEMS] = {0};
    plait_queue_table table;
    plait_queue_table_init(&table);
    uint64_t state = keys;
    for (int64_t step = 1; step <= STEPS; step++) {
      item *chosen = &items[random_below(&state, ITEMS)];
      if (chosen->pushed_at) {
        plait_queue_table_remove(&table, &chosen->node);
        chosen->pushed_at = 0;
      } else {
        uint64_t number = random_below(&state, keys);
        *chosen = (item){.key = number % 7 << 32 | number / 7, .pushed_at = step};
        plait_queue_table_push(&table, chosen->key, &chosen->node);
      }
      const uint64_t asked[] = {chosen->key, items[random_below(&state, ITEMS)].key};
      for (size_t i = 0; i < PLAIT_LENGTH(asked); i++)
        if (plait_queue_table_first(&table, asked[i]) != oldest_with(items, asked[i]))
          cr_assert_fail("step %d with %d keys", (int)step, (int)keys);
    }
    for (item *i = items; i < items + ITEMS; i++)
      if (i->pushed_at) plait_queue_table_remove(&table, &i->node);
    cr_assert_eq(table.keys, 0);
    plait_queue_table_free(&table);
  }
}

static size_t longest_bucket(const plait_queue_table *table) {
  size_t longest = 0;
  for (size_t i = 0; i <= table->mask; i++) {
    size_t length = 0;
    for (const plait_table_node *node = table->buckets[i]; node; node = node->next_key) length++;
    longest = PLAIT_MAX(longest, length);
  }
  return longest;
}

/* Keys are made of a source and a tag, or of an id and a rank. Programs count up in either part,
 * and often in steps of a power of two. */
Test(queue_table, keeps_its_buckets_short_for_regular_keys) {
  enum { KEYS = 1 << 15 };
  static plait_table_node nodes[KEYS];
  const uint64_t steps[] = {1, 1 << 10, 1 << 16, UINT64_C(1) << 32, (UINT64_C(1) << 32) + 1};
  for (size_t s = 0; s < PLAIT_LENGTH(steps); s++) {
    plait_queue_table table;
    plait_queue_table_init(&table);
    for (uint64_t i = 0; i < KEYS; i++) plait_queue_table_push(&table, i * steps[s], &nodes[i]);
    cr_assert_leq(longest_bucket(&table), 16, "%zu keys in one bucket with a step of %#lx",
                  longest_bucket(&table), (unsigned long)steps[s]);
    plait_queue_table_free(&table);
  }
}
