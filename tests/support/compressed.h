/* Seeded inputs of a compressed call, and the bound that the manual gives for its error. */
#ifndef PLAIT_TESTS_COMPRESSED_H
#define PLAIT_TESTS_COMPRESSED_H

#include "support/reference.h"

typedef enum {
  NORMAL_VALUES,
  WITH_OUTLIERS,   /* a few are a thousand times the others */
  TINY_VALUES,     /* around the smallest normal number of the dtype, or of float32 */
  WITH_ZEROS,      /* in the same places on all ranks, and in whole blocks too */
  WITH_NON_FINITE, /* a few are infinite or NaN */
  VALUE_KINDS
} value_kind;

typedef struct {
  bool scatters, is_mean;
  plait_compression form;
  DLDataType dtype; /* of one lane */
  value_kind values;
  int64_t count; /* of the output */
  uint64_t seed;
} compressed_call;

/* Lengths next to a multiple of a block are as likely as the others. */
compressed_call random_compressed_call(uint64_t seed, int64_t most);

double value_at(const void *values, DLDataType dtype, int64_t index);
void set_value(void *values, DLDataType dtype, int64_t index, double value);
/* As the dtype holds it. */
double compressed_input(const compressed_call *call, int rank, int64_t index);

/* Checks the output of `rank`, of `size` ranks whose tree of hosts has `levels` levels, after a
 * call with no residual or one of zeros. It returns what is wrong, in a static buffer, or NULL. */
const char *check_compressed(const compressed_call *call, int rank, int size, int levels,
                             const void *output, int64_t stride);

/* In a rank: makes the call, with views whose stride depends on the seed and the rank, and checks
 * it if it succeeds. The job has at most 16 hosts. `digest` gets a hash of the output. */
plait_status try_compressed(plait_comm *comm, compressed_call call, uint64_t *digest);

#endif
