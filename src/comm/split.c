/* Groups: an allgather of colours and keys, and a barrier once every rank has opened its own. */
#include <stdlib.h>

#include "comm/comm.h"

/* Keeps these collectives from matching a user's. */
enum { SPLIT_DETAIL = 0x73706c74 };

typedef struct {
  int32_t color, key, rank;
} wish;

static plait_status run(plait_comm *comm, plait_collective collective, wish *wishes) {
  const DLDataType dtype = {.code = kDLInt, .bits = 32, .lanes = 3};
  plait_request request;
  plait_request_init(&request, 0);
  request.call = (plait_call){.signature = {.collective = collective, .detail = SPLIT_DETAIL}};
  if (wishes) {
    plait_view_init_dense(&request.views[0], &wishes[comm->rank], dtype, 1);
    plait_view_init_dense(&request.views[1], wishes, dtype, (uint64_t)comm->size);
    request.call.in = (plait_operand){.views = &request.views[0], .view_count = 1};
    request.call.out = (plait_operand){.views = &request.views[1], .view_count = 1};
    request.call.signature.dtype = dtype;
    request.call.signature.count = request.call.longest_block = 1;
    request.call.in_place = true;
  }
  return plait_lane_run(comm->sequence.lane, &request);
}

static int compare_wishes(const void *left, const void *right) {
  const wish *a = left, *b = right;
  return a->key != b->key ? (a->key > b->key) - (a->key < b->key) : a->rank - b->rank;
}

static plait_status open_group(plait_comm *parent, wish *wishes, int32_t color,
                               plait_comm **group) {
  int32_t size = 0;
  for (int32_t rank = 0; rank < parent->size; rank++)
    if (wishes[rank].color == color) wishes[size++] = (wish){color, wishes[rank].key, rank};
  qsort(wishes, (size_t)size, sizeof *wishes, compare_wishes);
  int32_t *members = calloc((size_t)size + 1, sizeof *members);
  for (int32_t rank = 0; members && rank < size; rank++)
    members[rank] = parent->members[wishes[rank].rank];
  uint64_t id = plait_hash(plait_hash(plait_hash(parent->id, 0), parent->splits), (uint64_t)color);
  return plait_comm_open(parent->context, id, members, size, parent->monitor.timeout, group);
}

/* The other ranks are left waiting in the split, so a failure of this rank's is the parent's. */
static plait_status fail_parent(plait_comm *parent, plait_status status) {
  plait_monitor_fail(&parent->monitor, status, "%s cannot make its group: %s",
                     plait_monitor_name(&parent->monitor, parent->rank).text, plait_last_error());
  return plait_monitor_report(&parent->monitor);
}

plait_status plait_comm_make_group(plait_comm *parent, int32_t color, int32_t key,
                                   plait_comm **made) {
  wish *wishes = calloc((size_t)parent->size, sizeof *wishes);
  if (!wishes) return fail_parent(parent, plait_fail_memory("a split"));
  wishes[parent->rank] = (wish){color, key, parent->rank};
  parent->splits++;
  plait_comm *group = NULL;
  plait_status status = run(parent, PLAIT_ALLGATHER, wishes);
  if (status == PLAIT_OK && color >= 0) {
    status = open_group(parent, wishes, color, &group);
    if (status != PLAIT_OK) status = fail_parent(parent, status);
  }
  free(wishes);
  if (status == PLAIT_OK) status = run(parent, PLAIT_BARRIER, NULL);
  if (status == PLAIT_OK && group) status = plait_comm_settle(group);
  if (status == PLAIT_OK)
    *made = group;
  else
    plait_comm_discard(group);
  return status;
}
