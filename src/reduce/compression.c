/* Converts, adds and encodes one tile at a time, in the first-level cache. The last tile is padded
 * with zeros to whole blocks, so the kernels need no code for a remainder. */
#include "reduce/compression.h"

#include <float.h>
#include <string.h>
#include <strings.h>

#include "base/copy.h"
#include "base/error.h"
#include "reduce/float_mode.h"

enum { TILE = 4 * PLAIT_INT8_BLOCK };

const char *plait_compression_name(plait_compression form) {
  static const char *const names[] = {[PLAIT_COMPRESS_NONE] = "none",
                                      [PLAIT_COMPRESS_BFLOAT16] = "bfloat16",
                                      [PLAIT_COMPRESS_INT8] = "int8"};
  return form >= 0 && (size_t)form < PLAIT_LENGTH(names) ? names[form] : NULL;
}

plait_status plait_compression_from_name(const char *name, plait_compression *form) {
  static const char blanks[] = " \t\r\n";
  if (!name || !form) return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", name ? "form" : "name");
  const char *text = name + strspn(name, blanks), *known;
  for (plait_compression each = 0; (known = plait_compression_name(each)); each++) {
    size_t length = strlen(known);
    if (strncasecmp(text, known, length) != 0 || text[length + strspn(text + length, blanks)])
      continue;
    *form = each;
    return PLAIT_OK;
  }
  return plait_fail(
      PLAIT_ERR_ARGUMENT,
      "no form of compression is called \"%.64s\"; the names are bfloat16, int8 and none", name);
}

bool plait_compression_takes(DLDataType dtype) {
  const plait_dtype_row *row = plait_dtype_find(dtype);
  return row && (row->family == PLAIT_FAMILY_FLOAT || row->family == PLAIT_FAMILY_FLOAT16 ||
                 row->family == PLAIT_FAMILY_BFLOAT16);
}

bool plait_compression_saves(plait_compression form, DLDataType dtype) {
  return form == PLAIT_COMPRESS_INT8 || (form == PLAIT_COMPRESS_BFLOAT16 && dtype.bits > 16);
}

size_t plait_compression_bytes(plait_compression form, uint64_t count) {
  if (form == PLAIT_COMPRESS_BFLOAT16) return 2 * count;
  return count + plait_divide_up(count, PLAIT_INT8_BLOCK) * sizeof(float);
}

typedef struct {
  const plait_compressed_sum *sum;
  uint64_t first;
  size_t count, padded;
  _Alignas(PLAIT_WIDEST_VECTOR) float total[TILE], operand[TILE];
  double stored[TILE]; /* values in any other form, where they must be padded */
} tile;

static size_t bytes_of(const tile *t, plait_values values, uint64_t count) {
  return values.row ? count * values.row->bits / 8 : plait_compression_bytes(t->sum->form, count);
}

/* The row of the tile's 16-bit values, or NULL if they are no such. */
static const plait_dtype_row *narrow_row(const tile *t, plait_values values) {
  if (values.row) return values.row->bits == 16 ? values.row : NULL;
  return t->sum->form == PLAIT_COMPRESS_BFLOAT16 ? plait_dtype_find((DLDataType){kDLBfloat, 16, 1})
                                                 : NULL;
}

/* Gives the tile's values as float32: in `room`, or where they are. */
static const char *load(tile *t, plait_values values, float weight, float *room) {
  const char *from = (const char *)values.data + bytes_of(t, values, t->first);
  bool is_float32 = values.row && values.row->bits == 32;
  if (t->count < t->padded) {
    void *copy = is_float32 ? (void *)room : t->stored;
    memset(copy, 0, bytes_of(t, values, t->padded));
    from = memcpy(copy, from, bytes_of(t, values, t->count));
  }
  if (is_float32) return from;
  const plait_kernels *kernels = t->sum->kernels;
  const plait_dtype_row *narrow = narrow_row(t, values);
  if (narrow) {
    plait_codec_of(kernels, narrow)
        ->widen(from, (char *)room, t->padded, values.row ? weight : 1, narrow);
  } else if (values.row) {
    for (size_t i = 0; i < t->padded; i++) {
      double value;
      memcpy(&value, from + i * sizeof value, sizeof value);
      room[i] = (float)value;
    }
  } else {
    kernels->decode_int8(from, (char *)room, t->padded);
  }
  return (const char *)room;
}

static void store(tile *t, const char *floats, plait_values values) {
  char *place = (char *)values.data + bytes_of(t, values, t->first);
  char *to = t->count < t->padded ? (char *)t->stored : place;
  const plait_kernels *kernels = t->sum->kernels;
  const plait_dtype_row *narrow = narrow_row(t, values);
  if (narrow) {
    plait_codec_of(kernels, narrow)->narrow(floats, to, t->padded, narrow);
  } else if (!values.row) {
    kernels->encode_int8(floats, to, t->padded);
  } else if (values.row->bits == 64) {
    for (size_t i = 0; i < t->padded; i++) {
      float value;
      memcpy(&value, floats + i * sizeof value, sizeof value);
      memcpy(to + i * sizeof(double), &(double){value}, sizeof(double));
    }
  } else if (to != floats) {
    plait_copy(to, floats, t->padded * sizeof(float));
  }
  if (to != place) memcpy(place, to, bytes_of(t, values, t->count));
}

/* Leaves the result in the tile's `total`. */
static const char *combine(tile *t, plait_reduction_type type, const char *a, const char *b) {
  t->sum->kernels->combine[PLAIT_OPERAND_FLOAT32][type](
      a, b, (char *)t->total, NULL, t->padded * sizeof(float),
      &(plait_kernel_constants){.divisor = t->sum->divisor});
  return (const char *)t->total;
}

static void encode_with_residual(tile *t, const char *total) {
  const plait_compressed_sum *sum = t->sum;
  total = combine(t, PLAIT_REDUCTION_SUM, total, load(t, sum->residual, 1, t->operand));
  store(t, total, sum->target);
  load(t, sum->target, 1, t->operand);
  const float largest_float16 = 65504;
  sum->kernels->keep_difference(
      total, (char *)t->operand, t->padded,
      sum->residual.row->family == PLAIT_FAMILY_FLOAT16 ? largest_float16 : FLT_MAX / 2);
  store(t, (const char *)t->operand, sum->residual);
}

static void run_tile(tile *t) {
  static const float zeros[TILE];
  const plait_compressed_sum *sum = t->sum;
  const char *total = load(t, sum->sources[0], sum->weight, t->total);
  for (int32_t i = 1; i < sum->source_count; i++)
    total =
        combine(t, PLAIT_REDUCTION_SUM, total, load(t, sum->sources[i], sum->weight, t->operand));
  if (!sum->target.row && sum->residual.data) {
    encode_with_residual(t, total);
    return;
  }
  if (sum->target.row && sum->divisor != 1)
    total = combine(t, PLAIT_REDUCTION_AVG, total, (const char *)zeros);
  store(t, total, sum->target);
}

void plait_compressed_sum_run(const plait_compressed_sum *sum) {
  plait_float_mode mode = plait_float_mode_enter();
  tile t;
  t.sum = sum;
  for (t.first = 0; t.first < sum->count; t.first += TILE) {
    t.count = PLAIT_MIN(sum->count - t.first, (size_t)TILE);
    t.padded = plait_divide_up(t.count, PLAIT_INT8_BLOCK) * PLAIT_INT8_BLOCK;
    run_tile(&t);
  }
  plait_float_mode_leave(mode);
}
