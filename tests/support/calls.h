/* Makes any call from a short description, on seeded tensors, and checks every byte afterwards. */
#ifndef PLAIT_TESTS_CALLS_H
#define PLAIT_TESTS_CALLS_H

#include "support/communicator.h"
#include "support/tensors.h"

typedef enum {
  ALLREDUCE,
  ALLREDUCE_LIST,
  REDUCE,
  SCAN,
  EXSCAN,
  REDUCE_SCATTER,
  REDUCE_SCATTERV,
  BROADCAST,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  ALLTOALLV,
  GATHER,
  GATHERV,
  SCATTER,
  SCATTERV,
  BARRIER,
  RING_SEND_RECV, /* each rank sends to the next, and receives from the one before */
  RING_SENDRECV,  /* the same in one call */
  CALL_KINDS
} call_kind;

extern const char *const call_names[CALL_KINDS];

static inline bool call_reduces(call_kind kind) { return kind <= REDUCE_SCATTERV; }

typedef struct {
  call_kind kind;
  DLDataType dtype;      /* float32 if left out */
  const char *reduction; /* one of reduction_names; sum if left out, and for a scan's avg */
  int64_t count;         /* elements in a block; uneven blocks have 0 to twice as many */
  int root;
  uint64_t seed;
  bool in_place; /* ignored where DLTensors cannot describe the call in place */
  bool strided;  /* each tensor of each rank gets a random layout of its own */
  /* Tensors go here while they fit: all, or with an odd seed about half. */
  test_allocation allocation;
} test_call;

/* A seed gives the same call on every rank, except for `in_place`. Small counts are as likely as
 * large ones. */
test_call random_call(const plait_comm *comm, uint64_t seed, int64_t most_bytes);

/* Calls plait_alloc, which must succeed. */
test_allocation allocation_create(plait_comm *comm, size_t bytes);

/* Prepares, makes and checks a blocking call, which must succeed. */
void check_call(plait_comm *comm, test_call call);
/* Runs check_call on a small call of every kind. */
void check_every_kind(plait_comm *comm, uint64_t seed);
/* Makes a blocking call that may fail. Checks the result, or after a failure that the input is
 * intact. */
plait_status try_call(plait_comm *comm, test_call call);

/* These do what try_call does, in three steps. call_issue blocks if `request` is NULL. call_finish
 * is given the call's status, checks the tensors and frees the call. It returns that status, unless
 * the call succeeded and the send of a RING_SEND_RECV failed. */
typedef struct prepared_call prepared_call;
prepared_call *call_prepare(plait_comm *comm, test_call call);
plait_status call_issue(prepared_call *prepared, plait_request **request);
plait_status call_finish(prepared_call *prepared, plait_status status);

#endif
