/* A split is an allgather of colours and keys, and a barrier once every rank has opened its own. */
#include "comm/split.h"

#include <stdlib.h>

#include "comm/lifecycle.h"
#include "comm/own_calls.h"

enum { SPLIT_DETAIL = 0x73706c74 };

typedef struct {
  int32_t color, key, rank;
} split_entry;

static int compare_entries(const void *left, const void *right) {
  const split_entry *a = left, *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static plait_status open_group(plait_comm *parent, split_entry *entries, int32_t color,
                               plait_comm **group) {
  int32_t size = 0;
  for (int32_t rank = 0; rank < parent->size; rank++)
    if (entries[rank].color == color)
      entries[size++] = (split_entry){color, entries[rank].key, rank};
  qsort(entries, (size_t)size, sizeof *entries, compare_entries);
  int32_t *members = calloc((size_t)size + 1, sizeof *members);
  for (int32_t rank = 0; members && rank < size; rank++)
    members[rank] = parent->members[entries[rank].rank];
  uint64_t id = plait_hash(plait_hash(plait_hash(parent->id, 0), parent->splits), (uint64_t)color);
  return plait_comm_open(parent->context, id, members, size,
                         plait_control_timeout(&parent->control), group);
}

/* The other ranks are left waiting in the split, so a failure of this rank's is the parent's. */
static plait_status fail_parent(plait_comm *parent, plait_status status) {
  plait_control_fail(&parent->control, status, "%s cannot make its group: %s",
                     plait_control_own_name(&parent->control).text, plait_last_error());
  return plait_sticky_error_report(&parent->control.error);
}

plait_status plait_comm_make_group(plait_comm *parent, int32_t color, int32_t key,
                                   plait_time own_timeout, plait_comm **made) {
  split_entry *entries = calloc((size_t)parent->size, sizeof *entries);
  if (!entries) return fail_parent(parent, plait_fail_memory("a split"));
  entries[parent->rank] = (split_entry){color, key, parent->rank};
  parent->splits++;
  plait_comm *group = NULL;
  plait_own_calls calls = {parent, SPLIT_DETAIL, own_timeout};
  plait_status status = plait_own_allgather(calls, entries, sizeof *entries);
  if (status == PLAIT_OK && color >= 0) {
    status = open_group(parent, entries, color, &group);
    if (status != PLAIT_OK) status = fail_parent(parent, status);
  }
  free(entries);
  if (status == PLAIT_OK) status = plait_own_barrier(calls);
  if (status == PLAIT_OK && group)
    status =
        plait_comm_await_neighbours(group, plait_control_timeout_of(&group->control, own_timeout));
  if (status == PLAIT_OK)
    *made = group;
  else
    plait_comm_discard(group);
  return status;
}
