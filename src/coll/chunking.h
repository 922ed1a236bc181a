/* Divides a call's tensors into chunks, and finds the slice of a chunk that a plan's range stands
 * for. */
#ifndef PLAIT_COLL_CHUNKING_H
#define PLAIT_COLL_CHUNKING_H

#include "algorithms/plan.h"
#include "base/copy.h"
#include "coll/call.h"

typedef struct {
  const plait_call *call;
  const plait_plan *plan;
  uint64_t chunk_count;
  uint64_t length; /* of a chunk of a flat tensor, or of the part that a chunk has of a block */
  uint32_t granule_log2; /* log2 of the elements that stay together */
  /* For the input and the output: the first element, if the tensor is whole bytes back to back and
   * its blocks are even. Nearly every call's are, and their slices take a few instructions. */
  char *dense[2];
  size_t element_bytes;
} plait_chunking;

void plait_chunking_init(plait_chunking *chunking, const plait_call *call, const plait_plan *plan,
                         uint64_t message_bytes);

/* How many of `length` elements fall in `chunk`. */
static inline uint64_t plait_chunking_share(const plait_chunking *chunking, uint64_t length,
                                            uint64_t chunk) {
  uint64_t first = chunk * chunking->length;
  return first < length ? PLAIT_MIN(chunking->length, length - first) : 0;
}

/* Where a unit starts within a flat chunk of `length` elements. */
static inline uint64_t plait_chunking_unit_start(const plait_chunking *chunking, uint64_t length,
                                                 int32_t unit) {
  if (unit == 0 || unit == chunking->plan->unit_count) return unit == 0 ? 0 : length;
  uint64_t granules =
      (length + (UINT64_C(1) << chunking->granule_log2) - 1) >> chunking->granule_log2;
  uint64_t start = granules * (uint64_t)unit / (uint64_t)chunking->plan->unit_count
                   << chunking->granule_log2;
  return PLAIT_MIN(start, length);
}

/* The elements in `range` of `chunk`. Only an uneven alltoall's differ between the operands. */
uint64_t plait_chunking_count(const plait_chunking *chunking, const plait_operand *operand,
                              uint64_t chunk, plait_range range);
/* The most that `range` has in any chunk. */
uint64_t plait_chunking_bound(const plait_chunking *chunking, plait_range range);
uint64_t plait_chunking_block_length(const plait_chunking *chunking, const plait_operand *operand,
                                     int32_t rank);

/* A slice: some elements of a tensor or of scratch memory, in the order in which a message holds
 * them. */
typedef struct {
  char *span; /* where they are, if that is whole bytes back to back; otherwise NULL */
  uint64_t count;
  size_t bytes;
  /* The rest matters only for elements without a span. */
  DLDataType dtype;
  const plait_operand *operand; /* NULL for scratch memory */
  char *scratch;
  uint64_t first;
  plait_range blocks; /* empty, unless they are a part of each of these */
  uint64_t chunk;
} plait_slice;

void plait_slice_of_any_tensor(plait_slice *slice, const plait_chunking *chunking, int32_t buffer,
                               uint64_t chunk, plait_range range);

/* `buffer` is the input or the output. */
static inline void plait_slice_of_tensor(plait_slice *slice, const plait_chunking *chunking,
                                         int32_t buffer, uint64_t chunk, plait_range range) {
  char *base = chunking->dense[buffer == PLAIT_BUFFER_OUT];
  const int32_t *blocks = chunking->plan->blocks;
  if (!base || (blocks && range.end - range.first > 1)) {
    plait_slice_of_any_tensor(slice, chunking, buffer, chunk, range);
    return;
  }
  const plait_signature *signature = &chunking->call->signature;
  const plait_collective_info *info = &plait_collectives[signature->collective];
  uint64_t first = chunk * chunking->length,
           count = plait_chunking_share(chunking, signature->count, chunk);
  if (!blocks) {
    uint64_t start = plait_chunking_unit_start(chunking, count, range.first);
    first += start;
    count = plait_chunking_unit_start(chunking, count, range.end) - start;
  } else if ((buffer == PLAIT_BUFFER_IN ? info->in : info->out) == PLAIT_ALL_BLOCKS) {
    first += (uint64_t)blocks[range.first] * signature->count;
  }
  slice->span = base + first * chunking->element_bytes;
  slice->count = count;
  slice->bytes = count * chunking->element_bytes;
}

/* `scratch` holds the units from `origin` on. */
void plait_slice_of_scratch(plait_slice *slice, const plait_chunking *chunking, char *scratch,
                            DLDataType dtype, int32_t origin, uint64_t chunk, plait_range range);

void plait_slice_copy(const plait_slice *slice, const plait_chunking *chunking, void *packed,
                      bool writes);

static inline void plait_slice_read(const plait_slice *slice, const plait_chunking *chunking,
                                    void *packed) {
  if (slice->span)
    plait_copy(packed, slice->span, slice->bytes);
  else
    plait_slice_copy(slice, chunking, packed, false);
}

static inline void plait_slice_write(const plait_slice *slice, const plait_chunking *chunking,
                                     const void *packed) {
  if (!slice->span)
    plait_slice_copy(slice, chunking, (void *)packed, true);
  else if (slice->span != packed)
    plait_copy(slice->span, packed, slice->bytes);
}

#endif
