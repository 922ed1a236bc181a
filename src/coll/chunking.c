/* The arithmetic of chunks, and the one place where a collective touches a tensor's layout. */
#include "coll/chunking.h"

#include "link.h"

/* Parts begin on a cache line where the dtype allows it, and always on a byte. */
static uint32_t choose_granule(uint32_t bits) {
  uint32_t twos = (uint32_t)__builtin_ctz(bits);
  if (bits == 1U << twos) return twos < 9 ? 9 - twos : 0;
  return twos < 3 ? 3 - twos : 0;
}

static char *dense_base(const plait_operand *operand) {
  return plait_operand_is_dense(operand) && !operand->block_starts ? operand->views->base : NULL;
}

void plait_cut_init(plait_cut *cut, const plait_call *call, const plait_plan *plan,
                    uint64_t message_bytes) {
  DLDataType dtype = call->signature.dtype;
  uint64_t bits = plait_dtype_bits(plan->has_partials ? call->reducer.partial_dtype : dtype);
  uint64_t total = plan->blocks ? call->longest_block : call->signature.count;
  *cut = (plait_cut){.call = call, .plan = plan, .chunk_count = 1, .length = total};
  if (total == 0) return;
  if (plait_dtype_bits(dtype) % 8 == 0) {
    cut->dense[0] = dense_base(&call->in);
    cut->dense[1] = dense_base(&call->out);
    cut->element_bytes = plait_dtype_bits(dtype) / 8;
  }
  cut->granule = choose_granule(plait_dtype_bits(dtype));
  uint64_t message_bits = 8 * message_bytes;
  /* With uneven blocks, another rank may have a longer one, and then cuts this one as below. */
  if (!call->signature.uneven && total <= message_bits &&
      total * bits * (uint64_t)plan->most_blocks <= message_bits)
    return;

  uint64_t fitting = message_bits / (bits * (uint64_t)plan->most_blocks);
  uint64_t granules = fitting >> cut->granule;
  if (plan->blocks)
    cut->length = granules > 0 ? granules << cut->granule : PLAIT_MAX(fitting, 1);
  else
    cut->length = PLAIT_MAX(granules, 1) * (uint64_t)plan->fewest_parts << cut->granule;
  cut->length = PLAIT_MIN(cut->length, total);
  cut->chunk_count = plait_divide_up(total, cut->length);
}

uint64_t plait_cut_block_length(const plait_cut *cut, const plait_operand *operand, int32_t rank) {
  const uint64_t *starts = operand->block_starts;
  return starts ? starts[rank + 1] - starts[rank] : cut->call->signature.count;
}

static uint64_t block_slice_start(const plait_cut *cut, const plait_operand *operand, int32_t rank,
                                  uint64_t chunk) {
  const uint64_t *starts = operand->block_starts;
  return (starts ? starts[rank] : (uint64_t)rank * cut->call->signature.count) +
         chunk * cut->length;
}

uint64_t plait_cut_count(const plait_cut *cut, const plait_operand *operand, uint64_t chunk,
                         plait_range range) {
  const int32_t *blocks = cut->plan->blocks;
  uint64_t even = plait_cut_slice(cut, cut->call->signature.count, chunk);
  if (!blocks)
    return plait_cut_unit_start(cut, even, range.end) -
           plait_cut_unit_start(cut, even, range.first);
  if (!operand->block_starts) return even * (uint64_t)(range.end - range.first);
  uint64_t count = 0;
  for (int32_t unit = range.first; unit < range.end; unit++)
    count += plait_cut_slice(cut, plait_cut_block_length(cut, operand, blocks[unit]), chunk);
  return count;
}

uint64_t plait_cut_bound(const plait_cut *cut, plait_range range) {
  uint64_t units = (uint64_t)(range.end - range.first);
  if (cut->plan->blocks) return cut->length * units;
  return cut->length * units / (uint64_t)cut->plan->unit_count + (UINT64_C(2) << cut->granule);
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

void plait_piece_of_any_tensor(plait_piece *piece, const plait_cut *cut, int32_t buffer,
                               uint64_t chunk, plait_range range) {
  const plait_call *call = cut->call;
  const plait_collective_info *info = &plait_collectives[call->signature.collective];
  const plait_operand *operand = buffer == PLAIT_BUFFER_IN ? &call->in : &call->out;
  plait_extent extent = buffer == PLAIT_BUFFER_IN ? info->in : info->out;
  *piece = (plait_piece){.count = plait_cut_count(cut, operand, chunk, range),
                         .dtype = call->signature.dtype,
                         .operand = operand,
                         .first = chunk * cut->length,
                         .chunk = chunk};
  if (piece->count == 0) return;
  piece->bytes = plait_dtype_bytes(piece->dtype, piece->count);
  if (extent == PLAIT_FLAT) {
    piece->first +=
        plait_cut_unit_start(cut, plait_cut_slice(cut, call->signature.count, chunk), range.first);
  } else if (extent == PLAIT_ALL_BLOCKS && range.end - range.first > 1) {
    piece->blocks = range;
    return;
  } else if (extent == PLAIT_ALL_BLOCKS) {
    piece->first = block_slice_start(cut, operand, cut->plan->blocks[range.first], chunk);
  }
  uint64_t first = piece->first;
  const plait_view *view = find_view(operand, &first);
  if (first + piece->count <= view->count) piece->span = plait_view_span(view, first, piece->count);
}

void plait_piece_of_scratch(plait_piece *piece, const plait_cut *cut, char *scratch,
                            DLDataType dtype, int32_t origin, uint64_t chunk, plait_range range) {
  const plait_operand *counted = &cut->call->in;
  *piece = (plait_piece){
      .count = plait_cut_count(cut, counted, chunk, range),
      .dtype = dtype,
      .scratch = scratch,
      .first = plait_cut_count(cut, counted, chunk, (plait_range){origin, range.first})};
  piece->bytes = plait_dtype_bytes(dtype, piece->count);
  uint64_t bits = plait_dtype_bits(dtype);
  if (piece->count > 0 && (piece->first * bits | piece->count * bits) % 8 == 0)
    piece->span = scratch + piece->first * bits / 8;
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

void plait_piece_move(const plait_piece *piece, const plait_cut *cut, void *packed, bool writes) {
  if (!piece->operand) {
    plait_view view;
    plait_view_init_dense(&view, piece->scratch, piece->dtype, piece->first + piece->count);
    move_view(&view, piece->first, piece->count, packed, 0, writes);
  } else if (plait_range_is_empty(piece->blocks)) {
    move_run(piece->operand, piece->first, piece->count, packed, 0, writes);
  }
  uint64_t done = 0;
  for (int32_t unit = piece->blocks.first; piece->operand && unit < piece->blocks.end; unit++) {
    int32_t rank = cut->plan->blocks[unit];
    uint64_t count =
        plait_cut_slice(cut, plait_cut_block_length(cut, piece->operand, rank), piece->chunk);
    move_run(piece->operand, block_slice_start(cut, piece->operand, rank, piece->chunk), count,
             packed, done, writes);
    done += count;
  }
}
