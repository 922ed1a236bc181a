/* Makes any call from a short description, on seeded tensors, and checks every byte afterwards. */
#ifndef PLAIT_TESTS_CALLS_H
#define PLAIT_TESTS_CALLS_H

#include "support/communicator.h"
#include "support/tensors.h"

typedef enum {
  ALLREDUCE,
  ALLREDUCE_LIST,
  REDUCE,
  REDUCE_SCATTER,
  REDUCE_SCATTERV,
  BROADCAST,
  ALLGATHER,
  ALLGATHERV,
  ALLTOALL,
  ALLTOALLV,
  GATHER,
  SCATTER,
  BARRIER,
  PASS_ON, /* each rank sends to the next, and receives from the one before */
  CALL_KINDS
} call_kind;

extern const char *const call_names[CALL_KINDS];

static inline bool call_reduces(call_kind kind) { return kind <= REDUCE_SCATTERV; }

typedef struct {
  call_kind kind;
  DLDataType dtype;      /* float32 if left out */
  const char *reduction; /* one of reduction_names; sum if left out */
  int64_t count;         /* of a block; uneven ones have up to twice that, and some none */
  int root;
  uint64_t seed;
  bool in_place;    /* where a descriptor can say so */
  bool strided;     /* each tensor of each rank gets a random layout of its own */
  test_arena arena; /* holds all of the tensors, or under an odd seed some, as far as they fit */
} test_call;

/* The same on every rank, but for being in place. Small counts are as likely as large ones. */
test_call random_call(const plait_comm *comm, uint64_t seed, int64_t most_bytes);

/* From plait_alloc, which must succeed. */
test_arena arena_create(plait_comm *comm, size_t bytes);

/* Prepares, makes and checks a blocking call, which must succeed. */
void check_call(plait_comm *comm, test_call call);
/* A small sample of every kind. */
void check_every_kind(plait_comm *comm, uint64_t seed);
/* A blocking call that may fail. It checks the result, or that the input is intact. */
plait_status try_call(plait_comm *comm, test_call call);

/* The same in steps. With `request` NULL, call_issue blocks. call_conclude takes how it ended,
 * checks and frees, and returns that status, or else that of a PASS_ON's send. */
typedef struct prepared_call prepared_call;
prepared_call *call_prepare(plait_comm *comm, test_call call);
plait_status call_issue(prepared_call *prepared, plait_request **request);
plait_status call_conclude(prepared_call *prepared, plait_status status);

#endif
