/* Compressed allreduce and reduce-scatter, on real ranks. */
#include <criterion/criterion.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "support/calls.h"
#include "support/compressed.h"
#include "support/socket_bytes.h"

#define AS_INT8 PLAIT_COMPRESS_INT8
#define AS_BFLOAT16 PLAIT_COMPRESS_BFLOAT16

/* Leaves a digest of its allreduces in the shared memory. */
static void make_random_calls(test_rank *self) {
  uint64_t *digests = self->shared, ignored = 0;
  for (uint64_t seed = 0; seed < 60; seed++) {
    compressed_call call = random_compressed_call(seed, seed % 15 ? 5000 : 200000);
    rank_case("seed %lu", (unsigned long)seed);
    CHECK_OK(try_compressed(self->comm, call, call.scatters ? &ignored : &digests[self->rank]));
  }
  ranks_meet(self->size);
  CHECK_EQUAL(digests[self->rank], digests[0]);
}

static uint64_t digest_of(test_job job) {
  running_job *running = start_communicator(job, make_random_calls);
  finish_ranks(running);
  return *(const uint64_t *)job_shared(running);
}

Test(compression, gives_the_same_bits_on_every_rank_transport_and_instruction_set) {
  test_job job = {.size = 5, .hosts = "abaac"};
  uint64_t digest = digest_of(job);
  job.transport = "tcp";
  job.environment = (const char *const[]){"PLAIT_ISA=scalar", NULL};
  cr_expect_eq(digest_of(job), digest);
}

static void compare_with_the_exact_call(test_rank *self) {
  enum { COUNT = 6000 };
  static uint32_t in[COUNT], exact[COUNT], out[COUNT], residual[COUNT];
  compressed_call call = *(const compressed_call *)self->argument;
  for (int i = 0; i < COUNT; i++)
    set_value(in, call.dtype, i, compressed_input(&call, self->rank, i));
  CHECK_OK(plait_allreduce(self->comm, VECTOR(in, call.dtype, COUNT),
                           VECTOR(exact, call.dtype, COUNT), SUM_OF, NULL));
  CHECK_OK(plait_allreduce_compressed(self->comm, VECTOR(in, call.dtype, COUNT),
                                      VECTOR(out, call.dtype, COUNT), SUM_OF, call.form,
                                      VECTOR(residual, FLOAT32, COUNT), NULL));
  CHECK(memcmp(exact, out, sizeof out) == 0 && out[1] != 0);
  for (int i = 0; i < COUNT; i++) CHECK_EQUAL(residual[i], 0);
}

Test(compression, is_exact_on_one_host_and_where_it_saves_nothing) {
  static const compressed_call calls[] = {
      {.form = AS_INT8, .dtype = {kDLFloat, 32, 1}},
      {.form = AS_BFLOAT16, .dtype = {kDLFloat, 16, 1}},
      {.form = PLAIT_COMPRESS_NONE, .dtype = {kDLFloat, 32, 1}}};
  for (int i = 0; i < 3; i++)
    run_communicator((test_job){.size = 3, .hosts = i ? "aab" : "aaa", .argument = &calls[i]},
                     compare_with_the_exact_call);
}

static void count_bytes(test_rank *self) {
  enum { COUNT = 1 << 20 };
  const DLTensor *tensor = VECTOR(calloc(COUNT, sizeof(float)), FLOAT32, COUNT);
  double sent[3];
  for (plait_compression form = PLAIT_COMPRESS_NONE; form <= AS_INT8; form++) {
    uint64_t before = bytes_out_of_sockets();
    CHECK_OK(plait_allreduce_compressed(self->comm, tensor, tensor, SUM_OF, form, NULL, NULL));
    ranks_meet(self->size);
    sent[form] = (double)(bytes_out_of_sockets() - before);
    ranks_meet(self->size);
  }
  CHECK_THAT(sent[0] >= 1.9 * sent[AS_BFLOAT16] && sent[0] >= 3.5 * sent[AS_INT8] &&
                 sent[AS_INT8] > COUNT / 4.0,
             "%g, %g and %g bytes", sent[0], sent[AS_BFLOAT16], sent[AS_INT8]);
  free(tensor->data);
}

Test(compression, sends_fewer_bytes) {
  need_tcp_counters();
  run_communicator((test_job){.size = 2, .hosts = "ab", .transport = "tcp"}, count_bytes);
  run_communicator((test_job){.size = 6, .hosts = "aabbcc", .transport = "auto"}, count_bytes);
}

/* As loss scaling does it: a step overflows, is skipped, and the next must be good. */
static void recover_from_an_overflow(test_rank *self) {
  enum { COUNT = 3000, PLACE = 1500 };
  static float values[COUNT], residual[COUNT];
  const DLTensor *tensor = VECTOR(values, FLOAT32, COUNT);
  const float specials[] = {INFINITY, -INFINITY, NAN, 3e38F};
  for (int round = 0; round < 16; round++) {
    bool overflows = round % 2 == 0;
    for (int i = 0; i < COUNT; i++) values[i] = (float)sin(i + self->rank);
    if (overflows && (round % 8 == 6 || self->rank == round / 2 % self->size))
      values[PLACE] = specials[round / 2 % 4];
    CHECK_OK(plait_allreduce_compressed(self->comm, tensor, tensor, SUM_OF,
                                        round < 8 ? AS_INT8 : AS_BFLOAT16,
                                        VECTOR(residual, FLOAT32, COUNT), NULL));
    CHECK(isfinite(values[PLACE]) != overflows);
    CHECK(!overflows || round % 8 >= 4 || values[PLACE] == specials[round / 2 % 4]);
    for (int i = 0; i < COUNT; i++)
      CHECK(isfinite(residual[i]) &&
            (isfinite(values[i]) || (overflows && i / 256 == PLACE / 256)));
  }
}

Test(compression, shows_an_overflow_and_is_finite_again_in_the_next_call) {
  run_communicator((test_job){.size = 3, .hosts = "abc"}, recover_from_an_overflow);
}

static void use_vector_elements(test_rank *self) {
  enum { COUNT = 1001, LANES = 3 };
  static float values[COUNT * LANES];
  for (int i = 0; i < COUNT * LANES; i++) values[i] = (float)(i % 61 + self->rank);
  const DLTensor *tensor = VECTOR(values, ((DLDataType){kDLFloat, 32, LANES}), COUNT);
  plait_request *request;
  CHECK_OK(
      plait_allreduce_compressed(self->comm, tensor, tensor, SUM_OF, AS_BFLOAT16, NULL, &request));
  CHECK_OK(plait_wait(request));
  for (int i = 0; i < COUNT * LANES; i++) CHECK_EQUAL(values[i], 3 * (i % 61) + 3);
}

Test(compression, takes_vector_elements_and_requests) {
  run_communicator((test_job){.size = 3, .hosts = "aab"}, use_vector_elements);
}

static void give_bad_arguments(test_rank *self) {
  float values[9] = {1}, other[8] = {0};
  const DLTensor *x = VECTOR(values, FLOAT32, 8), *y = VECTOR(other, FLOAT32, 8);
  const DLTensor *integers = VECTOR(values, INT32, 8), *half = VECTOR(other, FLOAT32, 4);
  plait_reduction *custom = plait_reduction_create("mine");
  CHECK_OK(plait_reduction_set(custom, FLOAT32, scramble, &FLOAT32));
#define REFUSED(in, out, r, form, residual, status, ...)                                        \
  CHECK_FAILS(plait_allreduce_compressed(self->comm, in, out, r, form, residual, NULL), status, \
              __VA_ARGS__)
  REFUSED(x, x, SUM_OF, 3, NULL, PLAIT_ERR_ARGUMENT, "is 3", "PLAIT_COMPRESS_INT8");
  REFUSED(x, x, SUM_OF, -1, NULL, PLAIT_ERR_ARGUMENT, "is -1");
  REFUSED(integers, integers, SUM_OF, AS_INT8, NULL, PLAIT_ERR_UNSUPPORTED, "not int32");
  REFUSED(x, x, plait_reduction_find("max"), AS_INT8, NULL, PLAIT_ERR_UNSUPPORTED, "not \"max\"");
  REFUSED(x, x, custom, AS_BFLOAT16, NULL, PLAIT_ERR_UNSUPPORTED, "custom reduction \"mine\"");
  REFUSED(x, x, SUM_OF, AS_INT8, half, PLAIT_ERR_ARGUMENT, "residual has 4", "in has 8");
  REFUSED(x, x, SUM_OF, AS_INT8, VECTOR(other, INT32, 8), PLAIT_ERR_ARGUMENT, "residual is int32");
  REFUSED(x, x, SUM_OF, AS_INT8, VECTOR(values + 1, FLOAT32, 8), PLAIT_ERR_ARGUMENT, "overlaps in");
  REFUSED(x, y, SUM_OF, AS_INT8, y, PLAIT_ERR_ARGUMENT, "overlaps out");
  CHECK_FAILS(plait_reduce_scatter_compressed(self->comm, x, half, SUM_OF, AS_INT8,
                                              VECTOR((float[4]){0}, FLOAT32, 4), NULL),
              PLAIT_ERR_ARGUMENT, "residual has 4", "in has 8");
  plait_counters counters = {.struct_size = sizeof counters};
  CHECK_OK(plait_comm_get_counters(self->comm, &counters));
  CHECK(counters.bytes_sent == 0 && values[0] == 1);
  plait_reduction_destroy(custom);
  check_every_kind(self->comm, 0);
}

Test(compression, refuses_bad_arguments_before_anything_is_sent) {
  run_communicator((test_job){.size = 2, .hosts = "ab"}, give_bad_arguments);
}

static void differ_in_form(test_rank *self) {
  static float values[5000];
  const DLTensor *x = VECTOR(values, FLOAT32, 5000);
  for (plait_compression other = PLAIT_COMPRESS_NONE; other < AS_INT8; other++) {
    plait_comm *group;
    CHECK_OK(plait_comm_split(self->comm, 0, 0, &group));
    CHECK_FAILS(
        plait_allreduce_compressed(group, x, x, SUM_OF, self->rank ? other : AS_INT8, NULL, NULL),
        PLAIT_ERR_MISMATCH, "with sum, compressed to int8");
    CHECK_OK(plait_comm_destroy(group));
  }
}

Test(compression, ranks_that_differ_in_form_get_a_mismatch) {
  run_on_each_transport((test_job){.size = 3}, differ_in_form);
}
