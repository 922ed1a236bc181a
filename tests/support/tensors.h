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

/* Memory to cut tensors from, instead of the heap. */
typedef struct {
  uint8_t *memory;
  size_t bytes;
} test_arena;

typedef struct {
  DLTensor descriptor;
  int64_t shape[TENSOR_MOST_DIMENSIONS];
  int64_t strides[TENSOR_MOST_DIMENSIONS];
  int64_t count;
  size_t bytes;  /* guards and gaps included */
  size_t origin; /* where the first element is */
  bool in_arena;
  uint8_t *actual;
  uint8_t *expected;
} guarded_tensor;

/* A `layout` of 0 is dense and aligned. Any other seeds the shape, strides, offset and alignment.
 * The first dimension is then `rows` long, or with `rows` 0 it is the only one. `arena` may be
 * NULL. */
guarded_tensor *tensor_create(DLDataType dtype, int64_t count, uint64_t layout, int64_t rows,
                              test_arena *arena);
void tensor_destroy(guarded_tensor *tensor);

/* The elements [first, first + count) should become the pattern's, from its element `from` on. */
void tensor_expect(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                   int64_t from);
/* The same, and they are that already. */
void tensor_fill(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                 int64_t from);
/* In a rank: fails unless every byte is as expected. */
void tensor_check(const guarded_tensor *tensor, const char *name);

/* Describes whole rows of a tensor. `shape` has room for TENSOR_MOST_DIMENSIONS. */
DLTensor tensor_slice(const guarded_tensor *tensor, int64_t first, int64_t count, int64_t *shape);

#endif
