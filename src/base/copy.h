/* Copies for moving tensors into and out of buffers that other cores use. */
#ifndef PLAIT_BASE_COPY_H
#define PLAIT_BASE_COPY_H

#include <stddef.h>
#include <stdint.h>

/* `base + offset` may lie outside any object. */
static inline void plait_prefetch(const void *base, int64_t offset) {
  /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
  __builtin_prefetch((const void *)((uintptr_t)base + (uintptr_t)offset));
}

/* Like memcpy, but with a plain vector loop. glibc's `rep movsb` is several times slower on some
 * processors when the two addresses are aligned differently. */
void plait_copy(void *restrict to, const void *restrict from, size_t bytes);

/* The width of the vectors in plait_copy's loop, which follows PLAIT_ISA. It is at least 16: every
 * x86-64 and 64-bit Arm processor has such vectors, and the compiler uses them in scalar code too.
 */
size_t plait_copy_vector_bytes(void);

/* Copies `rows` rows, each of at least a cache line. The strides are in bytes. */
void plait_copy_rows(char *restrict to, int64_t to_stride, const char *restrict from,
                     int64_t from_stride, size_t row_bytes, int64_t rows);

/* A tensor of this many bytes is taken not to fit in a rank's share of the cache. It is a constant
 * because the system reports only the cache of a whole socket. */
enum { PLAIT_SHORTEST_STREAMED = 16 << 20 };

/* Like plait_copy, but with streaming (non-temporal) stores where the processor has them. These
 * neither read the target into the cache nor leave it there. */
void plait_copy_streaming(void *restrict target, const void *restrict source, size_t bytes);

/* Copies packed rows, with streaming stores, to rows that lie `stride` bytes apart. */
void plait_scatter_streaming(char *restrict to, int64_t stride, const char *restrict from,
                             size_t row_bytes, int64_t rows);

/* Copies a range of bits, which are counted from the low end of each byte. The other bits of the
 * first and last byte are left unchanged. */
void plait_copy_bits(void *restrict to, uint64_t to_bit, const void *restrict from,
                     uint64_t from_bit, uint64_t bits);

#endif
