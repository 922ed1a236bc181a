/* Cuts a call's tensors into chunks, and finds the elements that a plan's ranges stand for. */
#ifndef PLAIT_COLL_CHUNKING_H
#define PLAIT_COLL_CHUNKING_H

#include "algorithms/plan.h"
#include "base/copy.h"
#include "coll/call.h"

typedef struct {
  const plait_call *call;
  const plait_plan *plan;
  uint64_t chunk_count;
  uint64_t length;  /* of a chunk of a flat tensor, or of the slice that a chunk has of a block */
  uint32_t granule; /* log2 of the elements that stay together */
  /* For the input and the output: the first element, if the tensor is whole bytes back to back and
   * its blocks are even. Nearly every call's are, and their pieces take a few instructions. */
  char *dense[2];
  size_t element_bytes;
} plait_cut;

void plait_cut_init(plait_cut *cut, const plait_call *call, const plait_plan *plan,
                    uint64_t message_bytes);

/* How many of `length` elements fall in `chunk`. */
static inline uint64_t plait_cut_slice(const plait_cut *cut, uint64_t length, uint64_t chunk) {
  uint64_t first = chunk * cut->length;
  return first < length ? PLAIT_MIN(cut->length, length - first) : 0;
}

/* Where a unit starts within a flat chunk of `length` elements. */
static inline uint64_t plait_cut_unit_start(const plait_cut *cut, uint64_t length, int32_t unit) {
  if (unit == 0 || unit == cut->plan->unit_count) return unit == 0 ? 0 : length;
  uint64_t granules = (length + (UINT64_C(1) << cut->granule) - 1) >> cut->granule;
  uint64_t start = granules * (uint64_t)unit / (uint64_t)cut->plan->unit_count << cut->granule;
  return PLAIT_MIN(start, length);
}

/* The elements in `range` of `chunk`. Only an uneven alltoall's differ between the operands. */
uint64_t plait_cut_count(const plait_cut *cut, const plait_operand *operand, uint64_t chunk,
                         plait_range range);
/* The most that `range` has in any chunk. */
uint64_t plait_cut_bound(const plait_cut *cut, plait_range range);
uint64_t plait_cut_block_length(const plait_cut *cut, const plait_operand *operand, int32_t rank);

/* Some elements of a tensor or of scratch memory, in the order in which a message holds them. */
typedef struct {
  char *span; /* where they are, if that is whole bytes back to back; otherwise NULL */
  uint64_t count;
  size_t bytes;
  /* The rest matters only for elements without a span. */
  DLDataType dtype;
  const plait_operand *operand; /* NULL for scratch memory */
  char *scratch;
  uint64_t first;
  plait_range blocks; /* empty, unless they are a slice of each of these */
  uint64_t chunk;
} plait_piece;

void plait_piece_of_any_tensor(plait_piece *piece, const plait_cut *cut, int32_t buffer,
                               uint64_t chunk, plait_range range);

/* `buffer` is the input or the output. */
static inline void plait_piece_of_tensor(plait_piece *piece, const plait_cut *cut, int32_t buffer,
                                         uint64_t chunk, plait_range range) {
  char *base = cut->dense[buffer == PLAIT_BUFFER_OUT];
  const int32_t *blocks = cut->plan->blocks;
  if (!base || (blocks && range.end - range.first > 1)) {
    plait_piece_of_any_tensor(piece, cut, buffer, chunk, range);
    return;
  }
  const plait_signature *signature = &cut->call->signature;
  const plait_collective_info *info = &plait_collectives[signature->collective];
  uint64_t first = chunk * cut->length, count = plait_cut_slice(cut, signature->count, chunk);
  if (!blocks) {
    uint64_t start = plait_cut_unit_start(cut, count, range.first);
    first += start;
    count = plait_cut_unit_start(cut, count, range.end) - start;
  } else if ((buffer == PLAIT_BUFFER_IN ? info->in : info->out) == PLAIT_ALL_BLOCKS) {
    first += (uint64_t)blocks[range.first] * signature->count;
  }
  piece->span = base + first * cut->element_bytes;
  piece->count = count;
  piece->bytes = count * cut->element_bytes;
}

/* `scratch` holds the units from `origin` on. */
void plait_piece_of_scratch(plait_piece *piece, const plait_cut *cut, char *scratch,
                            DLDataType dtype, int32_t origin, uint64_t chunk, plait_range range);

void plait_piece_move(const plait_piece *piece, const plait_cut *cut, void *packed, bool writes);

static inline void plait_piece_read(const plait_piece *piece, const plait_cut *cut, void *packed) {
  if (piece->span)
    plait_copy(packed, piece->span, piece->bytes);
  else
    plait_piece_move(piece, cut, packed, false);
}

static inline void plait_piece_write(const plait_piece *piece, const plait_cut *cut,
                                     const void *packed) {
  if (!piece->span)
    plait_piece_move(piece, cut, (void *)packed, true);
  else if (piece->span != packed)
    plait_copy(piece->span, packed, piece->bytes);
}

#endif
