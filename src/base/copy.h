/* The copy that tensors take into and out of buffers that other cores use. */
#ifndef PLAIT_BASE_COPY_H
#define PLAIT_BASE_COPY_H

#include <stddef.h>
#include <stdint.h>

/* The place may lie outside any object. */
static inline void plait_prefetch(const void *base, int64_t offset) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
}

/* As memcpy, with a plain vector loop: glibc's `rep movsb` is several times slower on some
 * processors when the two addresses are aligned differently. */
void plait_copy(void *restrict to, const void *restrict from, size_t bytes);

/* For rows of a cache line or more. */
void plait_copy_rows(char *restrict to, int64_t to_stride, const char *restrict from,
                     int64_t from_stride, size_t row_bytes, int64_t rows);

/* A tensor this long is more than a rank's share of any cache. The system tells only what a whole
 * socket has. */
enum { PLAIT_SHORTEST_STREAMED = 16 << 20 };

/* As plait_copy but past the caches, where the processor can: it neither reads the target nor keeps
 * it. */
void plait_copy_streaming(void *restrict target, const void *restrict source, size_t bytes);

/* The same from packed rows to rows that lie `stride` apart. */
void plait_scatter_streaming(char *restrict to, int64_t stride, const char *restrict from,
                             size_t row_bytes, int64_t rows);

/* Bits count from the low end of each byte. Those beside the copied ones stay as they were. */
void plait_copy_bits(void *restrict to, uint64_t to_bit, const void *restrict from,
                     uint64_t from_bit, uint64_t bits);

#endif
