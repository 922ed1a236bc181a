/* Random strided tensors, and the naive way to find their elements. */
#ifndef PLAIT_TESTS_TENSOR_LAYOUT_H
#define PLAIT_TESTS_TENSOR_LAYOUT_H

#include "tensor/random.h"
#include "tensor/view.h"

enum { MOST_AXES = 6, STORAGE_BYTES = 1 << 16 };

/* Every layout lies well inside this. */
extern uint8_t storage[STORAGE_BYTES];

typedef struct {
  DLDataType dtype;
  int ndim;
  int64_t shape[MOST_AXES], strides[MOST_AXES];
  int64_t offset; /* of the first element, in bytes from the middle of the storage */
} layout;

/* Slices, transposes, reversals and broadcasts, and strides that follow no rule. */
layout random_layout(uint64_t *seed, DLDataType dtype);
DLTensor tensor_of(layout *l);
/* The layout must be valid as an input. */
plait_view view_of(layout l);
int64_t count_of(const layout *l);
/* Where an element starts, in bits from the start of the storage. */
int64_t bit_of(const layout *l, int64_t element);
bool repeats_a_bit(const layout *l);

#endif
