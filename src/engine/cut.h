/* Cuts a call's tensors into chunks, and finds the elements that a plan's ranges stand for. */
#ifndef PLAIT_ENGINE_CUT_H
#define PLAIT_ENGINE_CUT_H

#include "algorithms/plan.h"
#include "engine/call.h"

typedef struct {
  const plait_call *call;
  const plait_plan *plan;
  uint64_t chunk_count;
  uint64_t length;  /* of a chunk of a flat tensor, or of the slice that a chunk has of a block */
  uint32_t granule; /* log2 of the elements that stay together */
} plait_cut;

void plait_cut_init(plait_cut *cut, const plait_call *call, const plait_plan *plan,
                    uint64_t message_bytes);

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
  DLDataType dtype;
  const plait_operand *operand; /* NULL for scratch memory */
  char *scratch;
  uint64_t first;
  plait_range blocks; /* empty, unless they are a slice of each of these */
  uint64_t chunk;
} plait_piece;

/* `buffer` is the input or the output. */
void plait_piece_of_tensor(plait_piece *piece, const plait_cut *cut, int32_t buffer, uint64_t chunk,
                           plait_range range);
/* `scratch` holds the units from `origin` on. */
void plait_piece_of_scratch(plait_piece *piece, const plait_cut *cut, char *scratch,
                            DLDataType dtype, int32_t origin, uint64_t chunk, plait_range range);

void plait_piece_read(const plait_piece *piece, const plait_cut *cut, void *packed);
void plait_piece_write(const plait_piece *piece, const plait_cut *cut, const void *packed);

#endif
