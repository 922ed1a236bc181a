/* Reductions keep their bits from release to release, whatever algorithm serves them. No change
 * may alter these digests. */
#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdlib.h>

#include "simulator/job.h"
#include "support/reference.h"

TestSuite(simulated_digests, .timeout = 600);

static const struct {
  DLDataType dtype;
  const char *reduction;
} kinds[] = {{{kDLFloat, 32, 1}, "sum"},    {{kDLFloat, 32, 1}, "avg"},
             {{kDLBfloat, 16, 1}, "sum"},   {{kDLFloat, 16, 1}, "avg"},
             {{kDLFloat, 64, 1}, "sum"},    {{10 /* float8_e4m3fn */, 8, 1}, "avg"},
             {{kDLUInt, 32, 1}, "scramble"}};

/* Whatever the dtype, these bits are finite floats of either sign, below 2 in size. */
static void fill(uint64_t *words, size_t count, int32_t rank) {
  for (size_t i = 0; i < count; i++) {
    uint64_t bits = plait_hash(plait_hash(7, (uint64_t)rank), i);
    words[i] = (bits & UINT64_C(0x8f8f8f8f8f8f8f8f)) | UINT64_C(0x3030303030303030);
  }
}

static uint64_t add_to_digest(uint64_t digest, const uint64_t *words, size_t count) {
  for (size_t i = 0; i < count; i++) digest = plait_hash(digest, words[i]);
  return digest;
}

/* The input has `words` words of 8 bytes. */
static uint64_t run(simulated_job *job, uint64_t digest, plait_collective collective, size_t kind,
                    size_t words) {
  size_t size = (size_t)job->options.size;
  bool scatters = collective == PLAIT_REDUCE_SCATTER;
  size_t out_words = scatters ? plait_divide_up(words, size) : words;
  size_t in_words = scatters ? out_words * size : words;
  DLDataType dtype = kinds[kind].dtype;
  plait_reduction *custom = plait_reduction_create("scramble");
  plait_reduction_set(custom, dtype, scramble, &dtype);
  const plait_reduction *built_in = plait_reduction_find(kinds[kind].reduction);
  uint64_t *in = malloc(8 * size * in_words), *out = calloc(size * out_words, 8);
  int64_t in_length = (int64_t)in_words * 64 / dtype.bits;
  int64_t out_length = (int64_t)out_words * 64 / dtype.bits;
  for (size_t rank = 0; rank < size; rank++) {
    fill(in + rank * in_words, in_words, (int32_t)rank);
    DLTensor from = {in + rank * in_words, {kDLCPU, 0}, 1, dtype, &in_length, NULL, 0};
    DLTensor to = {out + rank * out_words, {kDLCPU, 0}, 1, dtype, &out_length, NULL, 0};
    job_collective(job, (int32_t)rank,
                   (plait_arguments){.collective = collective,
                                     .in = &from,
                                     .out = &to,
                                     .reduction = built_in ? built_in : custom,
                                     .root = collective == PLAIT_REDUCE ? (int32_t)size / 2 : 0});
  }
  job_run(job, PLAIT_NEVER);
  for (size_t rank = 0; rank < size; rank++) {
    const plait_request *request = job->ranks[rank].requests[0];
    cr_assert(request->done && request->status == PLAIT_OK, "rank %zu failed", rank);
  }
  digest = add_to_digest(digest, out, size * out_words);
  job_forget_requests(job);
  plait_reduction_destroy(custom);
  free(in);
  free(out);
  return digest;
}

static uint64_t digest_of(const char *shape) {
  static const plait_collective collectives[] = {PLAIT_ALLREDUCE, PLAIT_REDUCE,
                                                 PLAIT_REDUCE_SCATTER};
  simulated_job *job = job_create((job_options){.shape = shape});
  uint64_t digest = 0;
  for (size_t kind = 0; kind < PLAIT_LENGTH(kinds); kind++) {
    for (size_t i = 0; i < PLAIT_LENGTH(collectives); i++) {
      digest = run(job, digest, collectives[i], kind, 3);
      digest = run(job, digest, collectives[i], kind, 1501);
    }
  }
  /* A long tensor, in a sum of float32 and in a mean of float16. */
  size_t words = PLAIT_MIN(300007, 3000017 / (size_t)job->options.size);
  digest = run(job, digest, PLAIT_ALLREDUCE, 0, words);
  digest = run(job, digest, PLAIT_ALLREDUCE, 3, words);
  digest = run(job, digest, PLAIT_REDUCE_SCATTER, 3, words);
  job_destroy(job);
  return digest;
}

Test(simulated_digests, reductions_keep_their_bits) {
  static const struct {
    const char *shape;
    uint64_t digest;
  } recorded[] = {
      {"2", 0x0a5bbc1d48151e54},         {"5", 0xe6b0879e66ab406a},
      {"9", 0x7a9754efdb0533a5},         {"16", 0xc26e161efde98403},
      {"24", 0xb30746b618c144a4},        {"48", 0xb206cd2504d805fa},
      {"96", 0x4c9df3b42ecb5712},        {"2x1", 0x0a5bbc1d48151e54},
      {"3x2", 0xaa81ead4d44296dc},       {"2x8", 0xcbd92c575ccd87ff},
      {"2x17", 0x80b71852c46812a6},      {"16+1", 0x99e0c58022895452},
      {"12+5+2", 0x11814fca3e07d162},    {"1+2+3+4", 0x2a6a1099fcc669f4},
      {"17x1", 0x234b57333a2e58e8},      {"24x1", 0xb30746b618c144a4},
      {"11x4", 0x675dc49060739b0f},      {"14x7", 0x5f64b6353226b8b5},
      {"19x2+3", 0x4e0fca16bd9f4dde},    {"70x1", 0x2511b127c9189acd},
      {"33+9x1+20", 0xfe10171fae4e8005},
  };
  for (size_t i = 0; i < PLAIT_LENGTH(recorded); i++) {
    uint64_t digest = digest_of(recorded[i].shape);
    cr_expect_eq(digest, recorded[i].digest, "the digest of %s is 0x%016" PRIx64, recorded[i].shape,
                 digest);
  }
}
