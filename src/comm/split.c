/* A split is an allgather of colours and keys, and a barrier once every rank has opened its own. */
#include "comm/split.h"

#include <stdlib.h>

#include "comm/lifecycle.h"
#include "progress/caller.h"

/* Keeps these collectives from matching a user's. */
enum { SPLIT_DETAIL = 0x73706c74 };

typedef struct {
  int32_t color, key, rank;
} split_entry;

static plait_status run(plait_comm *comm, plait_collective collective, split_entry *entries,
                        plait_time own_timeout) {
  const DLDataType dtype = {.code = kDLInt, .bits = 32, .lanes = 3};
  plait_coll_request request;
  plait_request_init(&request.request, 0);
  request.request.timeout = own_timeout;
  request.call = (plait_call){.signature = {.collective = collective, .detail = SPLIT_DETAIL}};
  if (entries) {
    plait_view_init_dense(&request.views[0], &entries[comm->rank], dtype, 1);
    plait_view_init_dense(&request.views[1], entries, dtype, (uint64_t)comm->size);
    request.call.in = (plait_operand){.views = &request.views[0], .view_count = 1};
    request.call.out = (plait_operand){.views = &request.views[1], .view_count = 1};
    request.call.signature.dtype = dtype;
    request.call.signature.count = request.call.longest_block = 1;
    request.call.in_place = true;
  }
  return plait_caller_run_blocking(comm->executor.queue, &request.request);
}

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
  plait_status status = run(parent, PLAIT_ALLGATHER, entries, own_timeout);
  if (status == PLAIT_OK && color >= 0) {
    status = open_group(parent, entries, color, &group);
    if (status != PLAIT_OK) status = fail_parent(parent, status);
  }
  free(entries);
  if (status == PLAIT_OK) status = run(parent, PLAIT_BARRIER, NULL, own_timeout);
  if (status == PLAIT_OK && group)
    status =
        plait_comm_await_neighbours(group, plait_control_timeout_of(&group->control, own_timeout));
  if (status == PLAIT_OK)
    *made = group;
  else
    plait_comm_discard(group);
  return status;
}
