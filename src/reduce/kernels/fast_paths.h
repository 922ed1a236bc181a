/* Faster sums of bfloat16 and float8, which are the common ones in training. They give the same
 * bits as the general kernels. They load whole vectors of narrow values and process the even and
 * the odd elements separately, which needs no shuffles. This is a part of narrow.h, and the file of
 * the instruction set defines add_halves for it. */

INLINE i16 splat16(int32_t value) { return (i16){0} + (int16_t)value; }

INLINE f32 even_bfloats(const char *from) { return (f32)(LOAD(u32, from) << 16); }
INLINE f32 odd_bfloats(const char *from) { return (f32)(LOAD(u32, from) & 0xffff0000); }

/* A NaN made from bfloat16 values has nothing in its low half, so rounding leaves it a NaN. */
INLINE u16 join_bfloats(f32 even, f32 odd) {
  const u32 high = (u32){0} + 0xffff0000;
  u16 kept = SELECT(u16, high, odd, (u32)even >> 16);
  u16 dropped = SELECT(u16, high, (u32)odd << 16, even);
  u16 rounded = kept - (u16)((i16)((dropped | (kept & 1)) ^ 0x8000) > 0);
  return SELECT(u16, (i16)(kept & 0x7fff) > (INFINITE >> 16), splat16(QUIET_NAN >> 16), rounded);
}

DEFINE_LOOP(sum_bfloat16, VECTOR_BYTES, 2, weighted_format_of,
            join_bfloats(even_bfloats(a + at) + even_bfloats(b + at),
                         odd_bfloats(a + at) + odd_bfloats(b + at)),
            STORE)
DEFINE_LOOP(mean_bfloat16, VECTOR_BYTES, 1, weighted_format_of,
            join_bfloats(mean_of(even_bfloats(a + at), even_bfloats(b + at), &k),
                         mean_of(odd_bfloats(a + at), odd_bfloats(b + at), &k)),
            STORE)

/* float8 values are added as float16. Shifting a float8's mantissa to the top of a float16's gives
 * its value times a constant, and that constant passes through a sum unchanged. Rounding the sum to
 * 11 bits first, and then to at most 5, gives the same result as rounding it once. */
typedef struct {
  int gap; /* the unused bits between float16's sign and the float8's exponent */
  i16 largest, unsigned_nan, half_unit, overflow, nan;
} half_format;

enum { HALF_SIGN = 0x8000 };

/* A float8 is held in the high byte of its lane, and so are the constants that it is compared with.
 * The constant 1 therefore matches nothing. */
INLINE half_format half_format_of(const plait_kernel_constants *constants) {
  format k = format_of(constants->row);
  int gap = constants->row->minifloat.mantissa_bits - 2;
  return (half_format){gap,
                       splat16(k.largest << 8),
                       splat16(k.unsigned_nan < 0 ? 1 : HALF_SIGN),
                       splat16((0x80 >> gap) - 1),
                       splat16(k.overflow),
                       splat16(k.nan)};
}

INLINE u16 to_half(u16 code, const half_format *k) {
  i16 magnitude = (i16)code & 0x7fff;
  i16 special = ((magnitude > k->largest) & HALF_INFINITE) | ((i16)code == k->unsigned_nan);
  return (code & HALF_SIGN) | (u16)magnitude >> k->gap | (u16)special;
}

INLINE u16 from_half(u16 half, const half_format *k) {
  u16 magnitude = half & 0x7fff;
  int dropped = 8 - k->gap;
  i16 code = (i16)((magnitude + (u16)k->half_unit + (magnitude >> dropped & 1)) >> dropped);
  code = SELECT(i16, code > k->overflow, k->overflow, code) | (i16)((half ^ magnitude) >> 8);
  return SELECT(u16, (i16)magnitude > HALF_INFINITE, k->nan, code);
}

INLINE u16 add_minifloats(u16 x, u16 y, const half_format *k) {
  u16 even = add_halves(to_half(x << 8, k), to_half(y << 8, k));
  u16 odd = add_halves(to_half(x & 0xff00, k), to_half(y & 0xff00, k));
  return from_half(even, k) | from_half(odd, k) << 8;
}

DEFINE_LOOP(sum_through_halves, VECTOR_BYTES, 1, half_format_of,
            add_minifloats(LOAD(u16, a + at), LOAD(u16, b + at), &k), STORE)
DEFINE_SUM(sum_through_floats, minifloat, 1, store_bytes)

static void sum_minifloat(const char *a, const char *b, char *to, char *also, size_t bytes,
                          const plait_kernel_constants *constants) {
  plait_minifloat mini = constants->row->minifloat;
  bool fits = mini.largest << (10 - mini.mantissa_bits) < HALF_INFINITE;
  (fits ? sum_through_halves : sum_through_floats)(a, b, to, also, bytes, constants);
}
