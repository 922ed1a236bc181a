/* Tensors for tests: plain ones, and guarded ones that know what every byte should become. */
#ifndef PLAIT_TESTS_TENSORS_H
#define PLAIT_TESTS_TENSORS_H

#include "support/reference.h"

/* A pointer to a descriptor of one dimension, which lives until the end of the block. */
#define VECTOR(pointer, type, length) STRIDED(pointer, type, length, NULL)
#define STRIDED(pointer, type, length, strides_) \
  (&(DLTensor){.data = (pointer),                \
               .device = {kDLCPU, 0},            \
               .ndim = 1,                        \
               .dtype = (type),                  \
               .shape = (int64_t[]){length},     \
               .strides = (strides_)})
#define SUM_OF plait_reduction_find("sum")

enum { TENSOR_MOST_DIMENSIONS = 6 };

/* Memory to allocate tensors from, instead of the heap. */
typedef struct {
  uint8_t *memory;
  size_t bytes;
} test_allocation;

typedef struct {
  DLTensor descriptor;
  int64_t shape[TENSOR_MOST_DIMENSIONS];
  int64_t strides[TENSOR_MOST_DIMENSIONS];
  int64_t count;
  size_t bytes;  /* guards and gaps included */
  size_t origin; /* where the first element is */
  bool in_allocation;
  uint8_t *actual;
  uint8_t *expected;
} guarded_tensor;

/* With `layout` 0 the tensor is contiguous and aligned. Any other value is the seed of a random
 * shape, strides, offset and alignment. The first dimension is then `rows` long; if `rows` is 0,
 * there is only one dimension. `allocation` may be NULL. */
guarded_tensor *tensor_create(DLDataType dtype, int64_t count, uint64_t layout, int64_t rows,
                              test_allocation *allocation);
void tensor_destroy(guarded_tensor *tensor);

/* Records that the elements [first, first + count) must end up equal to those of the pattern,
 * starting at its element `from`. */
void tensor_expect(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                   int64_t from);
/* As tensor_expect, and also writes those values into the tensor. */
void tensor_fill(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                 int64_t from);
/* In a rank: fails unless every byte is as expected. */
void tensor_check(const guarded_tensor *tensor, const char *name);

/* Describes whole rows of a tensor. `shape` has room for TENSOR_MOST_DIMENSIONS. */
DLTensor tensor_slice(const guarded_tensor *tensor, int64_t first, int64_t count, int64_t *shape);

#endif
