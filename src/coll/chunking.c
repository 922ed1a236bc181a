/* The arithmetic of chunks, and copying slices of any layout. */
#include "coll/chunking.h"

#include "link.h"

/* Parts begin on a cache line where the dtype allows it, and always on a byte. */
static uint32_t choose_granule_log2(uint32_t bits) {
  uint32_t twos = (uint32_t)__builtin_ctz(bits);
  if (bits == 1U << twos) return twos < 9 ? 9 - twos : 0;
  return twos < 3 ? 3 - twos : 0;
}

static char *dense_base(const plait_operand *operand) {
  return plait_operand_is_contiguous(operand) && !operand->block_starts ? operand->views->base
                                                                        : NULL;
}

/* A plan that deals chunks to hosts needs enough of them for an even deal, and to fill its
 * pipeline. But no message is made shorter than this for their sake. */
enum { SHORTEST_NETWORK_MESSAGE = 64 * 1024, ENOUGH_CHUNKS = 32, ENOUGH_DEALS = 4 };

/* Makes all chunks equally long, for a plan with a `chunk_multiple` or with `chunks_in_round`. */
static void divide_evenly(plait_chunking *chunking, uint64_t partial_bits, uint64_t message_bytes) {
  const plait_plan *plan = chunking->plan;
  uint64_t total = chunking->length, parts = (uint64_t)plan->fewest_parts;
  uint64_t bits = plait_dtype_bits(chunking->call->signature.dtype);
  uint64_t fitting = PLAIT_MIN(8 * message_bytes / bits, 8 * PLAIT_MESSAGE_MAX / partial_bits);
  uint64_t granules = plait_divide_up(total, parts << chunking->granule_log2); /* of one part */
  uint64_t multiple = (uint64_t)PLAIT_MAX(plan->chunk_multiple, 1);
  uint64_t count =
      plait_divide_up(granules, PLAIT_MAX(fitting >> chunking->granule_log2, 1) * multiple) *
      multiple;
  while (plan->chunk_multiple && count < PLAIT_MAX(ENOUGH_CHUNKS, ENOUGH_DEALS * multiple) &&
         total * bits / (parts * 2 * count) >= 8 * (uint64_t)SHORTEST_NETWORK_MESSAGE)
    count *= 2;
  chunking->length = plait_divide_up(granules, count) * parts << chunking->granule_log2;
  chunking->chunk_count =
      plait_divide_up(total, chunking->length) * (uint64_t)PLAIT_MAX(plan->chunks_in_round, 1);
}

void plait_chunking_init(plait_chunking *chunking, const plait_call *call, const plait_plan *plan,
                         uint64_t message_bytes) {
  DLDataType dtype = call->signature.dtype;
  uint64_t bits = plait_dtype_bits(plan->has_partials ? call->reducer.partial_dtype : dtype);
  uint64_t total = plan->blocks ? call->longest_block : call->signature.count;
  *chunking = (plait_chunking){.call = call, .plan = plan, .chunk_count = 1, .length = total};
  if (total == 0) return;
  if (plait_dtype_bits(dtype) % 8 == 0 && !plan->block_of_chunk) {
    chunking->dense[0] = dense_base(&call->in);
    chunking->dense[1] = dense_base(&call->out);
    chunking->element_bytes = plait_dtype_bits(dtype) / 8;
  }
  chunking->granule_log2 = choose_granule_log2(plait_dtype_bits(dtype));
  while (bits << chunking->granule_log2 < 8 * (uint64_t)plan->least_unit_bytes)
    chunking->granule_log2++;
  if (plan->chunk_multiple || plan->chunks_in_round) {
    divide_evenly(chunking, bits, message_bytes);
    return;
  }
  uint64_t message_bits = 8 * message_bytes;
  /* With uneven blocks, another rank may have a longer one, and then divides this one as below. */
  if (!call->signature.uneven && total <= message_bits &&
      total * bits * (uint64_t)plan->most_blocks <= message_bits)
    return;

  uint64_t fitting = message_bits / (bits * (uint64_t)plan->most_blocks);
  uint64_t granules = fitting >> chunking->granule_log2;
  if (plan->blocks)
    chunking->length = granules > 0 ? granules << chunking->granule_log2 : PLAIT_MAX(fitting, 1);
  else
    chunking->length = PLAIT_MAX(granules, 1) * (uint64_t)plan->fewest_parts
                       << chunking->granule_log2;
  chunking->length = PLAIT_MIN(chunking->length, total);
  chunking->chunk_count = plait_divide_up(total, chunking->length);
}

uint64_t plait_chunking_block_length(const plait_chunking *chunking, const plait_operand *operand,
                                     int32_t rank) {
  const uint64_t *starts = operand->block_starts;
  return starts ? starts[rank + 1] - starts[rank] : chunking->call->signature.count;
}

static uint64_t start_in_block(const plait_chunking *chunking, const plait_operand *operand,
                               int32_t rank, uint64_t chunk) {
  const uint64_t *starts = operand->block_starts;
  return (starts ? starts[rank] : (uint64_t)rank * chunking->call->signature.count) +
         chunk * chunking->length;
}

/* Which part of a flat tensor, or of a block, a chunk has. */
static uint64_t part_index(const plait_chunking *chunking, uint64_t chunk) {
  return chunking->plan->block_of_chunk ? chunk / (uint64_t)chunking->plan->chunks_in_round : chunk;
}

/* The chunk's elements of a flat tensor, or of one even block. */
static uint64_t even_share(const plait_chunking *chunking, uint64_t chunk) {
  const plait_plan *plan = chunking->plan;
  if (plan->block_of_chunk && plan->block_of_chunk(plan, chunk) < 0) return 0;
  return plait_chunking_share(chunking, chunking->call->signature.count,
                              part_index(chunking, chunk));
}

uint64_t plait_chunking_count(const plait_chunking *chunking, const plait_operand *operand,
                              uint64_t chunk, plait_range range) {
  const int32_t *blocks = chunking->plan->blocks;
  uint64_t even = even_share(chunking, chunk);
  if (!blocks)
    return plait_chunking_unit_start(chunking, even, range.end) -
           plait_chunking_unit_start(chunking, even, range.first);
  if (!operand->block_starts) return even * (uint64_t)(range.end - range.first);
  uint64_t count = 0;
  for (int32_t unit = range.first; unit < range.end; unit++)
    count += plait_chunking_share(
        chunking, plait_chunking_block_length(chunking, operand, blocks[unit]), chunk);
  return count;
}

uint64_t plait_chunking_bound(const plait_chunking *chunking, plait_range range) {
  uint64_t units = (uint64_t)(range.end - range.first);
  if (chunking->plan->blocks) return chunking->length * units;
  return chunking->length * units / (uint64_t)chunking->plan->unit_count +
         (UINT64_C(2) << chunking->granule_log2);
}

/* The view that holds element `first`, which becomes an index into that view. */
static const plait_view *find_view(const plait_operand *operand, uint64_t *first) {
  if (operand->view_count == 1) return operand->views;
  size_t low = 0, high = operand->view_count;
  while (high - low > 1) {
    size_t middle = low + (high - low) / 2;
    if (operand->view_starts[middle] <= *first)
      low = middle;
    else
      high = middle;
  }
  *first -= operand->view_starts[low];
  return &operand->views[low];
}

void plait_slice_of_any_tensor(plait_slice *slice, const plait_chunking *chunking, int32_t buffer,
                               uint64_t chunk, plait_range range) {
  const plait_call *call = chunking->call;
  const plait_collective_info *info = &plait_collectives[call->signature.collective];
  const plait_operand *operand = buffer == PLAIT_BUFFER_IN ? &call->in : &call->out;
  plait_operand_kind kind = buffer == PLAIT_BUFFER_IN ? info->in : info->out;
  *slice = (plait_slice){.count = plait_chunking_count(chunking, operand, chunk, range),
                         .dtype = call->signature.dtype,
                         .operand = operand,
                         .first = part_index(chunking, chunk) * chunking->length,
                         .chunk = chunk};
  if (slice->count == 0) return;
  slice->bytes = plait_dtype_bytes(slice->dtype, slice->count);
  if (!chunking->plan->blocks) {
    slice->first += plait_chunking_unit_start(chunking, even_share(chunking, chunk), range.first);
    if (kind == PLAIT_ALL_BLOCKS)
      slice->first +=
          (uint64_t)chunking->plan->block_of_chunk(chunking->plan, chunk) * call->signature.count;
  } else if (kind == PLAIT_ALL_BLOCKS && range.end - range.first > 1) {
    slice->blocks = range;
    return;
  } else if (kind == PLAIT_ALL_BLOCKS) {
    slice->first = start_in_block(chunking, operand, chunking->plan->blocks[range.first], chunk);
  }
  uint64_t first = slice->first;
  const plait_view *view = find_view(operand, &first);
  if (first + slice->count <= view->count) slice->span = plait_view_span(view, first, slice->count);
}

void plait_slice_of_scratch(plait_slice *slice, const plait_chunking *chunking, char *scratch,
                            DLDataType dtype, int32_t origin, uint64_t chunk, plait_range range) {
  const plait_operand *counted = &chunking->call->in;
  *slice = (plait_slice){
      .count = plait_chunking_count(chunking, counted, chunk, range),
      .dtype = dtype,
      .scratch = scratch,
      .first = plait_chunking_count(chunking, counted, chunk, (plait_range){origin, range.first})};
  slice->bytes = plait_dtype_bytes(dtype, slice->count);
  uint64_t bits = plait_dtype_bits(dtype);
  if (slice->count > 0 && (slice->first * bits | slice->count * bits) % 8 == 0)
    slice->span = scratch + slice->first * bits / 8;
}

static void move_view(const plait_view *view, uint64_t first, uint64_t count, void *packed,
                      uint64_t packed_first, bool writes) {
  if (count > 0 && writes) plait_view_write(view, first, count, packed, packed_first);
  if (count > 0 && !writes) plait_view_read(view, first, count, packed, packed_first);
}

static void move_run(const plait_operand *operand, uint64_t first, uint64_t count, void *packed,
                     uint64_t packed_first, bool writes) {
  if (count == 0) return;
  for (const plait_view *view = find_view(operand, &first); count > 0; view++, first = 0) {
    uint64_t here = PLAIT_MIN(count, view->count - first);
    move_view(view, first, here, packed, packed_first, writes);
    packed_first += here;
    count -= here;
  }
}

void plait_slice_copy(const plait_slice *slice, const plait_chunking *chunking, void *packed,
                      bool writes) {
  if (!slice->operand) {
    plait_view view;
    plait_view_init_dense(&view, slice->scratch, slice->dtype, slice->first + slice->count);
    move_view(&view, slice->first, slice->count, packed, 0, writes);
  } else if (plait_range_is_empty(slice->blocks)) {
    move_run(slice->operand, slice->first, slice->count, packed, 0, writes);
  }
  uint64_t done = 0;
  for (int32_t unit = slice->blocks.first; slice->operand && unit < slice->blocks.end; unit++) {
    int32_t rank = chunking->plan->blocks[unit];
    uint64_t count = plait_chunking_share(
        chunking, plait_chunking_block_length(chunking, slice->operand, rank), slice->chunk);
    move_run(slice->operand, start_in_block(chunking, slice->operand, rank, slice->chunk), count,
             packed, done, writes);
    done += count;
  }
}
