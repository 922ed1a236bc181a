/* Every dtype goes through every call, and the arithmetic is as documented. */
#include <criterion/criterion.h>
#include <fenv.h>
#include <math.h>
#include <string.h>

#include "base/common.h"
#include "support/calls.h"

/* Odd counts make packed blocks start in the middle of a byte, and leave spare bits. */
static void check_dtype(const test_rank *self, DLDataType dtype, uint64_t *state) {
  for (call_kind kind = 0; kind < CALL_KINDS; kind++)
    for (int i = 0; i < (call_reduces(kind) ? REDUCTIONS : 2); i++) {
      if (call_reduces(kind) && !reduction_applies(reduction_names[i], dtype)) continue;
      if (call_reduces(kind) && dtype.bits == 6) continue;
      uint64_t seed = test_random(state) >> 40;
      int64_t most = (seed % 8 ? 300 : 30000) / dtype.lanes + 4;
      check_call(self->comm, (test_call){.kind = kind,
                                         .dtype = dtype,
                                         .reduction = reduction_names[i],
                                         .count = test_random_below(state, most) | 1,
                                         .root = (int)test_random_below(state, self->size),
                                         .seed = seed,
                                         .in_place = test_random_below(state, 2)});
    }
}

static void use_known_dtypes(test_rank *self) {
  uint64_t state = self->hosts != NULL;
  for (int i = 0; i < KNOWN_DTYPES; i++) check_dtype(self, known_dtypes[i].dtype, &state);
}

Test(dtypes, all_work_in_every_call) {
  run_communicator((test_job){.size = 3}, use_known_dtypes);
  run_communicator((test_job){.size = 5, .hosts = "abaca"}, use_known_dtypes);
}

static void use_unusual_dtypes(test_rank *self) {
  const DLDataType dtypes[] = {{kDLFloat, 32, 3}, {kDLBfloat, 16, 5}, {17, 4, 2},  {kDLInt, 2, 3},
                               {15, 6, 1},        {3, 64, 1},         {99, 24, 1}, {99, 1, 1}};
  uint64_t state = 0;
  for (size_t i = 0; i < PLAIT_LENGTH(dtypes); i++) check_dtype(self, dtypes[i], &state);
}

Test(dtypes, lanes_and_unknown_ones_work) {
  run_on_each_transport((test_job){.size = 3}, use_unusual_dtypes);
}

/* Their elements do not divide a message evenly, or change their size on the way. */
static void use_awkward_dtypes_at_length(test_rank *self) {
  const test_call calls[] = {{.dtype = {kDLInt, 4, 1}, .count = 600001},
                             {.dtype = {kDLUInt, 2, 3}, .count = 100003},
                             {.dtype = {kDLFloat, 16, 1}, .count = 300007, .reduction = "avg"},
                             {.dtype = {kDLFloat, 64, 100}, .count = 701}};
  const call_kind kinds[] = {ALLREDUCE, REDUCE_SCATTERV, ALLGATHER, ALLTOALLV, RING_SEND_RECV};
  for (size_t i = 0; i < PLAIT_LENGTH(calls); i++)
    for (size_t k = 0; k < PLAIT_LENGTH(kinds); k++) {
      test_call call = calls[i];
      call.kind = kinds[k];
      call.seed = i + k;
      if (k) call.count = call.count / self->size | 1;
      check_call(self->comm, call);
    }
}

Test(dtypes, awkward_ones_span_many_messages) {
  run_on_each_transport((test_job){.size = 3}, use_awkward_dtypes_at_length);
}

static void limit_instructions(test_rank *self) {
  const char *sets[] = {"scalar", "avx2", "avx512", "neon"};
  setenv("PLAIT_ISA", sets[self->rank % PLAIT_LENGTH(sets)], 1);
}

/* The values repeat along a tensor, so each is reduced at many positions. */
static void reduce_floats_at_many_lengths(test_rank *self) {
  if (self->rank == 0) CHECK_CONTAINS(peer_of(self->comm, 0).isa, "scalar");
  for (int i = 0; i < KNOWN_DTYPES; i++)
    for (int64_t count = 7; known_dtypes[i].kind >= NUMBER_FLOAT && count < 50000; count *= 18)
      check_call(self->comm, (test_call){.dtype = known_dtypes[i].dtype, .count = count});
}

Test(dtypes, bits_do_not_depend_on_length_position_transport_or_instructions) {
  run_on_each_transport((test_job){.size = 6, .prepare = limit_instructions},
                        reduce_floats_at_many_lengths);
}

static void reduce_narrow_floats(test_rank *self) {
  const DLDataType dtypes[] = {{kDLFloat, 16, 1}, {kDLBfloat, 16, 1}, {12, 8, 1}, {17, 4, 1}};
  for (size_t i = 0; i < PLAIT_LENGTH(dtypes); i++)
    for (call_kind kind = 0; call_reduces(kind); kind++)
      check_call(self->comm, (test_call){.kind = kind,
                                         .dtype = dtypes[i],
                                         .reduction = (i + kind) % 2 ? "sum" : "avg",
                                         .count = kind == ALLREDUCE ? 70001 : 501,
                                         .root = self->size - 1});
}

Test(dtypes, narrow_floats_are_not_rounded_between_levels) {
  run_communicator((test_job){.size = 19}, reduce_narrow_floats);
  run_communicator((test_job){.size = 19, .hosts = "abcdefghijklmnopqra"}, reduce_narrow_floats);
}

typedef struct {
  const char *reduction;
  DLDataType dtype;
  uint16_t one, others, result;
} worked_example;

static void check_examples(test_rank *self) {
  const worked_example examples[] = {
      /* 2048 + 7 x 1 is 2055, which rounds to 2056. */
      {"sum", {kDLFloat, 16, 1}, 0x6800, 0x3c00, 0x6804},
      /* The mean of the largest float16 is itself, though the sum overflows. */
      {"avg", {kDLFloat, 16, 1}, 0x7bff, 0x7bff, 0x7bff},
      {"sum", {kDLInt, 16, 1}, 30000, 30000, (uint16_t)(8 * 30000)},
      {"min", {kDLFloat, 16, 1}, 0x8000, 0, 0x8000},
      {"max", {kDLBfloat, 16, 1}, 0, 0x8000, 0}};
  enum { COUNT = 1001 };
  uint16_t values[COUNT];
  for (size_t e = 0; e < PLAIT_LENGTH(examples); e++) {
    const worked_example *example = &examples[e];
    rank_case("example %zu", e);
    for (int i = 0; i < COUNT; i++)
      values[i] = i % self->size == self->rank ? example->one : example->others;
    const DLTensor *tensor = VECTOR(values, example->dtype, COUNT);
    CHECK_OK(plait_allreduce(self->comm, tensor, tensor, plait_reduction_find(example->reduction),
                             NULL));
    for (int i = 0; i < COUNT; i++) CHECK_EQUAL(values[i], example->result);
  }
}

Test(dtypes, floats_round_once_and_integers_wrap) {
  run_communicator((test_job){.size = 8}, check_examples);
  run_communicator((test_job){.size = 8, .transport = "tcp"}, check_examples);
}

static void reduce_with_a_nan(test_rank *self) {
  enum { COUNT = 100 };
  float in[COUNT], out[COUNT];
  for (int i = 0; i < COUNT; i++) in[i] = i % self->size == self->rank ? NAN : (float)self->rank;
  for (int maximum = 0; maximum < 2; maximum++) {
    memset(out, 0, sizeof out);
    CHECK_OK(plait_allreduce(self->comm, VECTOR(in, FLOAT32, COUNT), VECTOR(out, FLOAT32, COUNT),
                             plait_reduction_find(maximum ? "max" : "min"), NULL));
    for (int i = 0; i < COUNT; i++) CHECK(isnan(out[i]));
  }
}

Test(dtypes, min_and_max_keep_a_nan_from_any_rank) {
  run_on_each_transport((test_job){.size = 5}, reduce_with_a_nan);
}

static void reduce_while_rounding_upwards(test_rank *self) {
  prepared_call *call = call_prepare(self->comm, (test_call){.reduction = "avg", .count = 50000});
  fesetround(FE_UPWARD);
  plait_status status = call_issue(call, NULL);
  CHECK_EQUAL(fegetround(), FE_UPWARD);
  CHECK_OK(call_finish(call, status));
}

Test(dtypes, the_callers_rounding_mode_is_ignored_and_kept) {
  run_communicator((test_job){.size = 3}, reduce_while_rounding_upwards);
}
