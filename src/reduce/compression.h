/* The arithmetic of a compressed sum. Values cross the network encoded: as bfloat16, or as blocks
 * of int8, each of which starts with its float32 scale. All arithmetic on them is in float32, in
 * one order, so every instruction set gives the same bits. */
#ifndef PLAIT_REDUCE_COMPRESSION_H
#define PLAIT_REDUCE_COMPRESSION_H

#include "reduce/kernels.h"

/* Whether tensors and residuals may have this dtype. */
bool plait_compression_takes(DLDataType dtype);
/* Whether the form is shorter than such a dtype. */
bool plait_compression_saves(plait_compression form, DLDataType dtype);

/* The length of `count` encoded values. Here and below, each lane counts as a value. */
size_t plait_compression_bytes(plait_compression form, uint64_t count);

/* Values that lie back to back, at any alignment. */
typedef struct {
  void *data;
  const plait_dtype_row *row; /* NULL if they are encoded */
} plait_values;

typedef struct {
  plait_compression form;
  const plait_kernels *kernels;
  uint64_t count;
  const plait_values *sources; /* added from left to right */
  int32_t source_count;        /* 1 or more */
  float weight;                /* multiplies a source of 16-bit floats */
  plait_values target;         /* may be the same as a source */
  float divisor;               /* of the sum, if the target is not encoded */
  /* If the target is encoded and this has data, it is added to the sum, and then gets what the
   * encoding has dropped, or 0 where that is not finite in its dtype. */
  plait_values residual;
} plait_compressed_sum;

/* With one source, this only encodes or decodes. */
void plait_compressed_sum_run(const plait_compressed_sum *sum);

#endif
