/* Bad input is refused with its cause named, and the communicator goes on working. */
#include <criterion/criterion.h>
#include <math.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"

enum { RANKS = 3 };
static int32_t first[64], second[64];
static plait_comm *comm;

static void check_still_works(void) {
  CHECK(!plait_comm_error(comm));
  for (int i = 0; i < 64; i++)
    CHECK(first[i] == 1 + i + plait_comm_rank(comm) && second[i] == -first[i]);
  check_call(comm, (test_call){.count = 2});
}

#define REFUSED_AS(call, status, ...) (CHECK_FAILS(call, status, __VA_ARGS__), check_still_works())
#define REFUSED(call, ...) REFUSED_AS(call, PLAIT_ERR_ARGUMENT, __VA_ARGS__)
#define UNSUPPORTED(call, ...) REFUSED_AS(call, PLAIT_ERR_UNSUPPORTED, __VA_ARGS__)
#define IN(count) VECTOR(first, INT32, count)
#define OUT(count) VECTOR(second, INT32, count)
#define COUNTS(...) ((const int64_t[]){__VA_ARGS__})

static void with_communicator(test_rank *self) {
  comm = self->comm;
  for (int i = 0; i < 64; i++) second[i] = -(first[i] = 1 + i + self->rank);
  (*(void (*const *)(void))self->argument)();
}

static void run_refusals(void (*refusals)(void)) {
  run_communicator((test_job){.size = RANKS, .hosts = "aab", .timeout = 10, .argument = &refusals},
                   with_communicator);
}

static void pass_null(void) {
  plait_comm *other;
  REFUSED(plait_allreduce(NULL, IN(1), OUT(1), SUM_OF, NULL), "comm", "NULL");
  REFUSED(plait_barrier(NULL, NULL), "comm", "NULL");
  REFUSED(plait_send(NULL, IN(1), 0, 0, NULL), "comm", "NULL");
  REFUSED(plait_allreduce(comm, NULL, OUT(1), SUM_OF, NULL), "in is NULL");
  REFUSED(plait_allreduce(comm, IN(1), NULL, SUM_OF, NULL), "out is NULL");
  REFUSED(plait_allreduce(comm, IN(1), OUT(1), NULL, NULL), "reduction is NULL");
  REFUSED(plait_allreduce_list(comm, NULL, OUT(1), 1, SUM_OF, NULL), "NULL");
  REFUSED(plait_broadcast(comm, NULL, 0, NULL), "NULL");
  REFUSED(plait_reduce(comm, IN(1), NULL, SUM_OF, plait_comm_rank(comm), NULL), "out is NULL");
  REFUSED(plait_gather(comm, IN(1), NULL, plait_comm_rank(comm), NULL), "out is NULL");
  REFUSED(plait_scatter(comm, NULL, OUT(1), plait_comm_rank(comm), NULL), "in is NULL");
  REFUSED(plait_allgatherv(comm, IN(1), OUT(3), NULL, NULL), "counts", "NULL");
  REFUSED(plait_reduce_scatterv(comm, IN(3), OUT(1), NULL, SUM_OF, NULL), "counts", "NULL");
  REFUSED(plait_alltoallv(comm, IN(3), COUNTS(1, 1, 1), OUT(3), NULL, NULL), "counts", "NULL");
  REFUSED(plait_alltoallv(comm, IN(3), NULL, OUT(3), COUNTS(1, 1, 1), NULL), "counts", "NULL");
  REFUSED(plait_gatherv(comm, IN(1), OUT(3), NULL, 0, NULL), "counts", "NULL");
  REFUSED(plait_scatterv(comm, IN(3), OUT(1), NULL, 0, NULL), "counts", "NULL");
  REFUSED(plait_exscan(comm, IN(1), NULL, SUM_OF, NULL), "out is NULL");
  REFUSED(plait_sendrecv(comm, IN(1), 0, 0, NULL, 0, 0, NULL, NULL), "out is NULL");
  REFUSED(plait_send(comm, NULL, 0, 0, NULL), "NULL");
  REFUSED(plait_recv_any(comm, NULL, NULL, 0, NULL), "NULL");
  REFUSED(plait_comm_create(NULL, NULL), "NULL");
  REFUSED(plait_comm_split(comm, 0, 0, NULL), "NULL");
  REFUSED(plait_comm_split(NULL, 0, 0, &other), "NULL");
  REFUSED(plait_comm_shrink(NULL, &other), "NULL");
  REFUSED(plait_comm_shrink(comm, NULL), "NULL");
  REFUSED(plait_comm_get_peer(comm, 0, NULL), "NULL");
  REFUSED(plait_comm_get_counters(comm, NULL), "NULL");
  REFUSED(plait_comm_set_timeout(NULL, 1), "NULL");
  REFUSED(plait_alloc(comm, 1, NULL), "NULL");
  REFUSED(plait_wait(NULL), "NULL");
  REFUSED(plait_request_on_completion(NULL, NULL, NULL), "NULL");
  CHECK(plait_comm_rank(NULL) == -1 && plait_comm_size(NULL) == -1);
  CHECK(plait_comm_failed_ranks(NULL, NULL, 0) == 0);
  CHECK_OK(plait_comm_destroy(NULL));
  plait_comm_abort(NULL);
  plait_request_release(NULL);
}

Test(refusals, null_pointers) { run_refusals(pass_null); }

static void pass_bad_numbers(void) {
  const int32_t ranks[] = {RANKS, -1, INT32_MIN};
  const char *texts[] = {"3", "-1", "-2147483648"};
  for (size_t i = 0; i < PLAIT_LENGTH(ranks); i++) {
    plait_peer_info peer = {.struct_size = sizeof peer};
    REFUSED(plait_broadcast(comm, IN(1), ranks[i], NULL), "root", texts[i]);
    REFUSED(plait_reduce(comm, IN(1), OUT(1), SUM_OF, ranks[i], NULL), "root", texts[i]);
    REFUSED(plait_gather(comm, IN(1), OUT(3), ranks[i], NULL), "root", texts[i]);
    REFUSED(plait_scatter(comm, IN(3), OUT(1), ranks[i], NULL), "root", texts[i]);
    REFUSED(plait_send(comm, IN(1), ranks[i], 0, NULL), "rank", texts[i]);
    REFUSED(plait_recv(comm, OUT(1), ranks[i], 0, NULL), "rank", texts[i]);
    REFUSED(plait_sendrecv(comm, IN(1), ranks[i], 0, OUT(1), 0, 0, NULL, NULL), "to", texts[i]);
    REFUSED(plait_comm_get_peer(comm, ranks[i], &peer), "rank", texts[i]);
  }
  REFUSED(plait_sendrecv(comm, IN(1), 0, 0, OUT(1), RANKS, 0, NULL, NULL), "from", "3");
  REFUSED(plait_comm_set_timeout(comm, -1), "timeout");
  REFUSED(plait_comm_set_timeout(comm, NAN), "timeout");
  REFUSED(plait_comm_get_counters(comm, &(plait_counters){0}), "struct_size");
  REFUSED(plait_comm_get_peer(comm, 0, &(plait_peer_info){0}), "struct_size");
  plait_request *request = (plait_request *)first;
  REFUSED(plait_broadcast(comm, IN(1), RANKS, &request), "root");
  CHECK(!request);
}

Test(refusals, numbers_out_of_range) { run_refusals(pass_bad_numbers); }

static void pass_tensors_that_do_not_fit(void) {
  int root = plait_comm_rank(comm);
  const DLTensor *floats = VECTOR(second, FLOAT32, 6);
  REFUSED(plait_allreduce(comm, IN(6), floats, SUM_OF, NULL), "int32", "float32");
  REFUSED(plait_allgather(comm, IN(2), floats, NULL), "int32", "float32");
  REFUSED(plait_allreduce(comm, IN(16), OUT(17), SUM_OF, NULL), "16", "17");
  REFUSED(plait_reduce(comm, IN(16), OUT(17), SUM_OF, root, NULL), "16", "17");
  REFUSED(plait_allgather(comm, IN(11), OUT(34), NULL), "34");
  REFUSED(plait_allgather(comm, IN(11), OUT(30), NULL), "11");
  REFUSED(plait_gather(comm, IN(11), OUT(30), root, NULL), "11");
  REFUSED(plait_reduce_scatter(comm, IN(34), OUT(11), SUM_OF, NULL), "34");
  REFUSED(plait_scatter(comm, IN(30), OUT(11), root, NULL), "11");
  REFUSED(plait_alltoall(comm, IN(34), OUT(34), NULL), "34");
  REFUSED(plait_alltoall(comm, IN(33), OUT(30), NULL), "30");
  const DLTensor ins[] = {*IN(2), *VECTOR(first + 2, FLOAT32, 6)};
  const DLTensor outs[] = {*VECTOR(second + 9, INT32, 2), *floats};
  REFUSED(plait_allreduce_list(comm, ins, outs, 2, SUM_OF, NULL), "tensor 1", "int32", "float32");
  REFUSED(plait_allreduce_list(comm, IN(16), OUT(17), 1, SUM_OF, NULL), "16", "17");

  const int64_t *tens = COUNTS(10, 10, 10);
  REFUSED(plait_allgatherv(comm, IN(10), OUT(31), tens, NULL), "counts", "30", "31");
  REFUSED(plait_allgatherv(comm, IN(11), OUT(30), tens, NULL), "10", "11");
  REFUSED(plait_reduce_scatterv(comm, IN(29), OUT(10), tens, SUM_OF, NULL), "counts", "30", "29");
  REFUSED(plait_gatherv(comm, IN(10), OUT(31), tens, root, NULL), "counts", "30", "31");
  REFUSED(plait_gatherv(comm, IN(11), OUT(30), tens, 0, NULL), "counts", "10", "11");
  REFUSED(plait_scatterv(comm, IN(29), OUT(10), tens, root, NULL), "counts", "30", "29");
  REFUSED(plait_scatterv(comm, IN(30), OUT(9), tens, 0, NULL), "counts", "10", "9");
  REFUSED(plait_alltoallv(comm, IN(30), tens, OUT(29), tens, NULL), "counts", "30", "29");
  REFUSED(plait_alltoallv(comm, IN(30), COUNTS(20, -10, 20), OUT(30), tens, NULL), "counts", "-10");
  const int64_t *wrapping = COUNTS(INT64_MAX, INT64_MAX, 32);
  REFUSED(plait_alltoallv(comm, IN(30), wrapping, OUT(30), wrapping, NULL), "counts");
}

Test(refusals, lengths_and_dtypes_that_do_not_fit) { run_refusals(pass_tensors_that_do_not_fit); }

static void pass_bad_descriptors(void) {
  DLTensor *cases[] = {IN(2),
                       IN(-2),
                       IN(INT64_MAX),
                       STRIDED(first, INT32, 9, &(int64_t){INT64_MAX / 2}),
                       IN(2),
                       IN(2),
                       IN(2),
                       VECTOR(NULL, INT32, 2),
                       IN(2),
                       IN(2),
                       STRIDED(first, DTYPE(kDLInt, 4), 2, &(int64_t){3})};
  const char *fields[] = {"device", "shape", "shape", "strides", "ndim",   "ndim",
                          "shape",  "data",  "bits",  "lanes",   "strides"};
  cases[0]->device.device_type = kDLCUDA;
  cases[4]->ndim = -1;
  cases[5]->ndim = 1000;
  cases[6]->shape = NULL;
  cases[8]->dtype.bits = 0;
  cases[9]->dtype.lanes = 0;
  for (size_t i = 0; i < PLAIT_LENGTH(cases); i++) {
    const DLTensor *bad = cases[i];
    plait_status status = i == 0 || i == 10 ? PLAIT_ERR_UNSUPPORTED : PLAIT_ERR_ARGUMENT;
    REFUSED_AS(plait_allreduce(comm, bad, bad, SUM_OF, NULL), status, fields[i]);
    REFUSED_AS(plait_allreduce_list(comm, bad, bad, 1, SUM_OF, NULL), status, fields[i]);
    REFUSED_AS(plait_broadcast(comm, bad, 0, NULL), status, fields[i]);
    REFUSED_AS(plait_allgather(comm, IN(2), bad, NULL), status, fields[i]);
    REFUSED_AS(plait_send(comm, bad, 0, 0, NULL), status, fields[i]);
    REFUSED_AS(plait_recv(comm, bad, 0, 0, NULL), status, fields[i]);
  }
}

Test(refusals, descriptors_with_a_bad_field) { run_refusals(pass_bad_descriptors); }

static void pass_overlaps(void) {
  const DLTensor *repeated = STRIDED(second, INT32, 6, &(int64_t){0});
  const DLTensor *foreign_block = VECTOR(first + (plait_comm_rank(comm) + 1) % RANKS * 2, INT32, 2);
  REFUSED(plait_allreduce(comm, IN(6), repeated, SUM_OF, NULL), "overlap");
  REFUSED(plait_recv(comm, repeated, 0, 0, NULL), "overlap");
  REFUSED(plait_allreduce(comm, IN(6), VECTOR(first + 5, INT32, 6), SUM_OF, NULL), "overlap");
  REFUSED(plait_allreduce(comm, IN(6), STRIDED(first + 5, INT32, 6, &(int64_t){-1}), SUM_OF, NULL),
          "overlap");
  REFUSED(plait_allgather(comm, foreign_block, IN(6), NULL), "overlap");
  REFUSED(plait_reduce_scatter(comm, IN(6), foreign_block, SUM_OF, NULL), "overlap");
  REFUSED(plait_alltoall(comm, IN(6), VECTOR(first + 2, INT32, 6), NULL), "overlap");
  int64_t sent[RANKS] = {2, 2, 2}, received[RANKS] = {2, 2, 2};
  sent[(plait_comm_rank(comm) + 1) % RANKS]++;
  received[(plait_comm_rank(comm) + 2) % RANKS]++;
  REFUSED(plait_alltoallv(comm, IN(7), sent, IN(7), received, NULL), "counts");
  REFUSED(plait_sendrecv(comm, IN(6), 0, 0, IN(6), 0, 0, NULL, NULL), "overlap");
  REFUSED(plait_sendrecv(comm, IN(6), 0, 0, VECTOR(first + 5, UINT8, 1), 0, 0, NULL, NULL),
          "overlap");
  const DLTensor twice[] = {*IN(6), *IN(6)};
  REFUSED(plait_allreduce_list(comm, twice, twice, 2, SUM_OF, NULL), "overlap");
}

Test(refusals, overlaps) { run_refusals(pass_overlaps); }

static void pass_meaningless_reductions(void) {
  for (int i = 0; i < KNOWN_DTYPES; i++)
    for (int r = 0; r < REDUCTIONS; r++) {
      const char *name = reduction_names[r];
      if (reduction_applies(name, known_dtypes[i].dtype)) continue;
      const DLTensor *tensor = VECTOR(first, known_dtypes[i].dtype, 4);
      UNSUPPORTED(plait_allreduce(comm, tensor, tensor, plait_reduction_find(name), NULL), name,
                  known_dtypes[i].name);
    }
  const DLTensor *unknown = VECTOR(first, DTYPE(99, 8), 4);
  UNSUPPORTED(plait_reduce(comm, unknown, unknown, SUM_OF, 0, NULL), "sum", "99");
  const DLTensor *floats = VECTOR(first, FLOAT32, 4);
  UNSUPPORTED(plait_scan(comm, floats, floats, plait_reduction_find("avg"), NULL), "scan", "avg");
  UNSUPPORTED(plait_exscan(comm, floats, floats, plait_reduction_find("avg"), NULL), "scan", "avg");
  plait_reduction *empty = plait_reduction_create("argmax");
  UNSUPPORTED(plait_reduce_scatter(comm, IN(3), OUT(1), empty, NULL), "argmax", "int32");
  plait_reduction_destroy(empty);
}

Test(refusals, reductions_that_lack_the_dtype) { run_refusals(pass_meaningless_reductions); }
