/* The copy that tensors take into and out of buffers that other cores use. */
#ifndef PLAIT_BASE_COPY_H
#define PLAIT_BASE_COPY_H

#include <stddef.h>
#include <stdint.h>

/* As memcpy, with a plain vector loop: glibc's `rep movsb` is several times slower on some
 * processors when the two addresses are aligned differently. */
void plait_copy(void *restrict to, const void *restrict from, size_t bytes);

/* A tensor this long is more than a rank's share of any cache. The system tells only what a whole
 * socket has. */
enum { PLAIT_SHORTEST_STREAMED = 16 << 20 };

/* The same past the caches, where the processor can: it neither reads the target nor keeps it. */
void plait_copy_streaming(void *restrict target, const void *restrict source, size_t bytes);

/* The same from packed rows to rows that lie `stride` apart. */
void plait_scatter_streaming(char *restrict to, int64_t stride, const char *restrict from,
                             size_t row_bytes, int64_t rows);

/* Bits count from the low end of each byte. Those beside the copied ones stay as they were. */
void plait_copy_bits(void *restrict to, uint64_t to_bit, const void *restrict from,
                     uint64_t from_bit, uint64_t bits);

#endif
