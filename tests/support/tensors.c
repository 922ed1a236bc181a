/* Lays out guarded tensors, and finds their elements in the plainest way. */
#include "support/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "support/ranks.h"

enum { GUARD_BYTES = 128, GUARD = 0xa5 };

static int64_t element_bits(const guarded_tensor *tensor) {
  return (int64_t)tensor->descriptor.dtype.bits * tensor->descriptor.dtype.lanes;
}

static void choose_shape(guarded_tensor *tensor, int64_t rows, uint64_t *state) {
  int dimensions = 0;
  int64_t left = tensor->count;
  if (rows) {
    tensor->shape[dimensions++] = rows;
    left /= rows;
    for (int64_t more = test_random_below(state, TENSOR_MOST_DIMENSIONS - 1); more; more--) {
      int64_t length = 1 + test_random_below(state, 40);
      while (left % length) length--;
      tensor->shape[dimensions++] = length;
      left /= length;
    }
  }
  tensor->shape[dimensions++] = left;
  tensor->descriptor.ndim = tensor->count == 1 && rows && test_random(state) % 2 ? 0 : dimensions;
}

/* Gives the elements that the tensor spans, and how many of them lie before its first. */
static int64_t choose_strides(guarded_tensor *tensor, uint64_t *state, int64_t *before) {
  int dimensions = tensor->descriptor.ndim, order[TENSOR_MOST_DIMENSIONS] = {0};
  bool transposed = test_random_below(state, 3) == 0;
  for (int i = 0; i < dimensions; i++) {
    int other = transposed ? (int)test_random_below(state, i + 1) : i;
    order[i] = order[other];
    order[other] = i;
  }
  int64_t span = 1;
  for (int i = dimensions - 1; i >= 0; i--) {
    int64_t length = tensor->shape[order[i]], stride = span;
    if (test_random_below(state, 3) == 0) stride += 1 + test_random_below(state, 3);
    if (length <= 1) stride = test_random_below(state, 1000);
    int64_t reach = PLAIT_MAX(length - 1, 0) * stride;
    bool backwards = test_random_below(state, 4) == 0;
    tensor->strides[order[i]] = backwards ? -stride : stride;
    if (backwards) *before += reach;
    span += reach;
  }
  tensor->descriptor.strides = tensor->strides;
  return span;
}

guarded_tensor *tensor_create(DLDataType dtype, int64_t count, uint64_t layout, int64_t rows,
                              test_allocation *allocation) {
  guarded_tensor *tensor = calloc(1, sizeof *tensor);
  CHECK(tensor);
  tensor->descriptor = (DLTensor){.device = {kDLCPU, 0}, .dtype = dtype, .shape = tensor->shape};
  tensor->count = count;
  uint64_t state = layout;
  choose_shape(tensor, layout ? rows : 0, &state);
  int64_t span = count, before = 0, bits = element_bits(tensor);
  if (layout && bits % 8 == 0 && test_random_below(&state, 5))
    span = choose_strides(tensor, &state, &before);
  size_t shift = layout ? test_random_below(&state, 64) : 0;
  tensor->origin = GUARD_BYTES + shift + before * bits / 8;
  tensor->bytes = GUARD_BYTES + shift + (span * bits + 7) / 8 + GUARD_BYTES;
  tensor->in_allocation = allocation && allocation->bytes >= tensor->bytes;
  if (tensor->in_allocation) allocation->bytes = (allocation->bytes - tensor->bytes) / 16 * 16;
  tensor->actual =
      tensor->in_allocation ? allocation->memory + allocation->bytes : malloc(tensor->bytes);
  tensor->expected = malloc(tensor->bytes);
  CHECK(tensor->actual && tensor->expected);
  memset(tensor->actual, GUARD, tensor->bytes);
  memset(tensor->expected, GUARD, tensor->bytes);
  if (layout) tensor->descriptor.byte_offset = test_random_below(&state, (int64_t)tensor->origin);
  tensor->descriptor.data = tensor->actual + tensor->origin - tensor->descriptor.byte_offset;
  return tensor;
}

void tensor_destroy(guarded_tensor *tensor) {
  if (!tensor) return;
  if (!tensor->in_allocation) free(tensor->actual);
  free(tensor->expected);
  free(tensor);
}

/* In elements from the first. */
static int64_t place_of(const guarded_tensor *tensor, int64_t index) {
  if (!tensor->descriptor.strides) return index;
  int64_t place = 0;
  for (int i = tensor->descriptor.ndim - 1; i >= 0; i--) {
    place += index % tensor->shape[i] * tensor->strides[i];
    index /= tensor->shape[i];
  }
  return place;
}

static void pack_lanes(uint8_t *origin, int64_t bit, const uint8_t *lanes, DLDataType dtype) {
  for (int lane = 0; lane < dtype.lanes; lane++)
    for (int i = 0; i < dtype.bits; i++, bit++) {
      uint8_t *byte = origin + (bit >> 3);
      *byte = (*byte & ~(1U << (bit & 7))) | (lanes[lane] >> i & 1) << (bit & 7);
    }
}

static void write_pattern(const guarded_tensor *tensor, uint8_t *memory, int64_t first,
                          int64_t count, test_pattern pattern, int64_t from) {
  DLDataType dtype = tensor->descriptor.dtype;
  bool packed = dtype.bits < 8, dense = !packed && !tensor->descriptor.strides;
  uint8_t *origin = memory + tensor->origin;
  for (int64_t done = 0, run; done < count; done += run) {
    int64_t phase = (from + done) % PATTERN_PERIOD;
    int64_t bit = place_of(tensor, first + done) * element_bits(tensor);
    const uint8_t *source = pattern.bytes + phase * pattern.element_bytes;
    run = dense ? PLAIT_MIN(count - done, PATTERN_PERIOD - phase) : 1;
    if (packed)
      pack_lanes(origin, bit, source, dtype);
    else
      memcpy(origin + bit / 8, source, run * pattern.element_bytes);
  }
}

void tensor_expect(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                   int64_t from) {
  write_pattern(tensor, tensor->expected, first, count, pattern, from);
}

void tensor_fill(guarded_tensor *tensor, int64_t first, int64_t count, test_pattern pattern,
                 int64_t from) {
  write_pattern(tensor, tensor->actual, first, count, pattern, from);
  write_pattern(tensor, tensor->expected, first, count, pattern, from);
}

void tensor_check(const guarded_tensor *tensor, const char *name) {
  if (memcmp(tensor->actual, tensor->expected, tensor->bytes) == 0) return;
  size_t first = 0, wrong = 0;
  for (size_t i = tensor->bytes; i-- > 0;)
    if (tensor->actual[i] != tensor->expected[i]) {
      first = i;
      wrong++;
    }
  FAIL("%s has %zu wrong bytes of %zu: the one at %td from its first element is %#x, not %#x", name,
       wrong, tensor->bytes, (ptrdiff_t)(first - tensor->origin), tensor->actual[first],
       tensor->expected[first]);
}

DLTensor tensor_slice(const guarded_tensor *tensor, int64_t first, int64_t count, int64_t *shape) {
  DLTensor slice = tensor->descriptor;
  slice.shape = memcpy(shape, tensor->shape, sizeof tensor->shape);
  if (!tensor->count) return slice;
  shape[0] = count * shape[0] / tensor->count;
  slice.byte_offset = 0;
  slice.data = tensor->actual + tensor->origin;
  if (count) slice.data = (char *)slice.data + place_of(tensor, first) * element_bits(tensor) / 8;
  return slice;
}
