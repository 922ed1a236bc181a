/* Vector copies, with one loop for each instruction set, and a copy of any range of bits. */
#include "base/copy.h"

#include <string.h>
#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/assert.h"
#include "base/common.h"
#include "base/isa.h"

/* Copies between `size` and twice `size` bytes, as a head and a tail that may overlap. */
static inline void copy_ends(char *to, const char *from, size_t bytes, size_t size) {
  memcpy(to, from, size);
  memcpy(to + bytes - size, from + bytes - size, size);
}

enum { STREAMS = 4, SHORTEST_INTERLEAVED = 32 * 1024, PAGE = 4096 };

#define VECTOR(width) __attribute__((vector_size(width), aligned(1), may_alias))
/* Stops the compiler from turning a loop back into memcpy. */
#define KEEP_LOOP() __asm__ volatile("" ::: "memory")
#define STORE(target, value) (*(target) = (value))
#define STREAM(target, value) _mm_stream_si128((void *)(target), value)

/* Copies from offset `at`, where `to + at` starts a cache line, up to the last few pages, and
 * advances `at`. The range is divided into STREAMS parts that are copied side by side, which keeps
 * more cache misses in flight. The parts start at different offsets in their pages, and so in
 * different sets of the cache. */
#define INTERLEAVE(vector, store)                                                               \
  const size_t part = ((bytes - at) / STREAMS - PAGE / STREAMS) / PAGE * PAGE + PAGE / STREAMS; \
  for (const size_t end = at + part; at < end; at += PLAIT_CACHE_LINE) {                        \
    for (size_t stream = 0; stream < STREAMS; stream++)                                         \
      for (size_t i = 0; i < PLAIT_CACHE_LINE / sizeof(vector); i++)                            \
        store((vector *)(to + at + stream * part) + i,                                          \
              ((const vector *)(from + at + stream * part))[i]);                                \
    KEEP_LOOP();                                                                                \
  }                                                                                             \
  at += (STREAMS - 1) * part

/* Copies at least up to the next cache-line boundary of `to`, and returns that boundary's offset.
 */
static inline size_t copy_head(char *to, const char *from) {
  memcpy(to, from, PLAIT_CACHE_LINE);
  return PLAIT_CACHE_LINE - (uintptr_t)to % PLAIT_CACHE_LINE;
}

/* Defines a copy of more than a cache line. The stores in its loops are aligned. */
#define DEFINE_COPY(name, width, attribute)                                               \
  __attribute__((attribute)) static void name(char *to, const char *from, size_t bytes) { \
    typedef char vector VECTOR(width);                                                    \
    const size_t step = sizeof(vector), last = bytes - step;                              \
    size_t at = step - (uintptr_t)to % step;                                              \
    *(vector *)to = *(const vector *)from;                                                \
    if (bytes >= SHORTEST_INTERLEAVED) {                                                  \
      at = copy_head(to, from);                                                           \
      INTERLEAVE(vector, STORE);                                                          \
    }                                                                                     \
    for (; at + 3 * step < last; at += 4 * step) {                                        \
      const vector *source = (const vector *)(from + at);                                 \
      vector a = source[0], b = source[1], c = source[2], d = source[3];                  \
      vector *target = (vector *)(to + at);                                               \
      target[0] = a, target[1] = b, target[2] = c, target[3] = d;                         \
      KEEP_LOOP();                                                                        \
    }                                                                                     \
    for (; at < last; at += step) {                                                       \
      *(vector *)(to + at) = *(const vector *)(from + at);                                \
      KEEP_LOOP();                                                                        \
    }                                                                                     \
    *(vector *)(to + last) = *(const vector *)(from + last);                              \
  }

DEFINE_COPY(copy_baseline, 16, noinline)
#ifdef __x86_64__
DEFINE_COPY(copy_avx2, 32, target("avx2"))
DEFINE_COPY(copy_avx512, 64, target("avx512f"))
#endif

size_t plait_copy_vector_bytes(void) {
  plait_isa isa = plait_isa_for_copies();
  return isa == PLAIT_ISA_AVX512 ? 64 : isa == PLAIT_ISA_AVX2 ? 32 : 16;
}

static inline void copy_long(char *to, const char *from, size_t bytes) {
  switch (plait_copy_vector_bytes()) {
#ifdef __x86_64__
    case 64:
      copy_avx512(to, from, bytes);
      break;
    case 32:
      copy_avx2(to, from, bytes);
      break;
#endif
    default:
      copy_baseline(to, from, bytes);
  }
}

void plait_copy(void *restrict to, const void *restrict from, size_t bytes) {
  if (bytes <= 16) {
    if (bytes >= 8)
      copy_ends(to, from, bytes, 8);
    else if (bytes >= 4)
      copy_ends(to, from, bytes, 4);
    else if (bytes >= 2)
      copy_ends(to, from, bytes, 2);
    else if (bytes)
      memcpy(to, from, 1);
  } else if (bytes <= 32) {
    copy_ends(to, from, bytes, 16);
  } else if (bytes <= 64) {
    copy_ends(to, from, bytes, 32);
  } else {
    copy_long(to, from, bytes);
  }
}

void plait_copy_rows(char *restrict to, int64_t to_stride, const char *restrict from,
                     int64_t from_stride, size_t row_bytes, int64_t rows) {
  PLAIT_ASSERT(row_bytes >= PLAIT_CACHE_LINE);
  const int64_t part = rows / STREAMS;
  for (int64_t first = 0; first < part; first++) {
    for (size_t line = 0; line < row_bytes; line += PLAIT_CACHE_LINE) {
      size_t at = PLAIT_MIN(line, row_bytes - PLAIT_CACHE_LINE);
      for (int64_t stream = 0, row = first; stream < STREAMS; stream++, row += part) {
        const char *source = from + row * from_stride + at;
        plait_prefetch(source, from_stride + PLAIT_CACHE_LINE - 1);
        memcpy(to + row * to_stride + at, source, PLAIT_CACHE_LINE);
      }
    }
  }
  for (int64_t row = STREAMS * part; row < rows; row++)
    plait_copy(to + row * to_stride, from + row * from_stride, row_bytes);
}

/* C's release ordering does not cover streaming stores, so they need a fence of their own. */
static inline void end_streaming(void) {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

void plait_copy_streaming(void *restrict target, const void *restrict source, size_t bytes) {
  char *to = target;
  const char *from = source;
  size_t at = 0;
#ifdef __x86_64__
  if (bytes >= SHORTEST_INTERLEAVED) {
    typedef long long vector VECTOR(16);
    at = copy_head(to, from);
    INTERLEAVE(vector, STREAM);
    for (; at + sizeof(vector) <= bytes; at += sizeof(vector))
      STREAM(to + at, *(const vector *)(from + at));
    end_streaming();
  }
#endif
  plait_copy(to + at, from + at, bytes - at);
}

void plait_scatter_streaming(char *restrict to, int64_t stride, const char *restrict from,
                             size_t row_bytes, int64_t rows) {
  for (int64_t i = 0; i < rows; i++, from += row_bytes) {
    char *row = to + i * stride;
    size_t at = 0;
#ifdef __x86_64__
    typedef long long vector VECTOR(16);
    at = PLAIT_MIN(-(uintptr_t)row % PLAIT_CACHE_LINE, row_bytes);
    plait_copy(row, from, at);
    for (; at + PLAIT_CACHE_LINE <= row_bytes; at += PLAIT_CACHE_LINE)
      for (size_t part = at; part < at + PLAIT_CACHE_LINE; part += sizeof(vector))
        STREAM(row + part, *(const vector *)(from + part));
#endif
    plait_copy(row + at, from + at, row_bytes - at);
  }
  end_streaming();
}

/* Copies bits that all land in one byte of the target. */
static void copy_into_byte(uint8_t *to, unsigned to_bit, const uint8_t *from, unsigned from_bit,
                           unsigned bits) {
  if (!bits) return;
  unsigned value = from[0] >> from_bit, mask = ((1U << bits) - 1) << to_bit;
  if (from_bit + bits > 8) value |= (unsigned)from[1] << (8 - from_bit);
  *to = (uint8_t)((*to & ~mask) | (value << to_bit & mask));
}

void plait_copy_bits(void *restrict to, uint64_t to_bit, const void *restrict from,
                     uint64_t from_bit, uint64_t bits) {
  unsigned head = (unsigned)PLAIT_MIN(-to_bit % 8, bits);
  copy_into_byte((uint8_t *)to + to_bit / 8, to_bit % 8, (const uint8_t *)from + from_bit / 8,
                 from_bit % 8, head);
  uint8_t *target = (uint8_t *)to + (to_bit + head) / 8;
  const uint8_t *source = (const uint8_t *)from + (from_bit + head) / 8;
  unsigned shift = (from_bit + head) % 8;
  size_t bytes = (bits - head) / 8;
  if (shift) {
    for (size_t i = 0; i < bytes; i++)
      target[i] = (uint8_t)(source[i] >> shift | source[i + 1] << (8 - shift));
  } else {
    plait_copy(target, source, bytes);
  }
  copy_into_byte(target + bytes, 0, source + bytes, shift, (bits - head) % 8);
}
