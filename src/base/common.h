/* Small things that every layer uses. */
#ifndef PLAIT_BASE_COMMON_H
#define PLAIT_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PLAIT_LENGTH(array) (sizeof(array) / sizeof((array)[0]))
/* Each argument is evaluated once, so that one may read the clock. */
#define PLAIT_MIN(a, b) PLAIT_PICK(a, <, b, __COUNTER__)
#define PLAIT_MAX(a, b) PLAIT_PICK(a, >, b, __COUNTER__)
#define PLAIT_PICK(a, order, b, unique) PLAIT_PICK_AS(a, order, b, unique)
#define PLAIT_PICK_AS(a, order, b, unique)                           \
  __extension__({                                                    \
    __typeof__((a) + (b)) left##unique = (a), right##unique = (b);   \
    left##unique order right##unique ? left##unique : right##unique; \
  })
#define PLAIT_CONTAINER(pointer, type, member) \
  ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define PLAIT_KIB ((size_t)1024)

enum { PLAIT_CACHE_LINE = 64 };

static inline uint64_t plait_divide_up(uint64_t value, uint64_t divisor) {
  return (value + divisor - 1) / divisor;
}

static inline int32_t plait_floor_log2(int32_t value) {
  return 31 - __builtin_clz((unsigned)value);
}

/* Adds `value` to a running hash. It is not cryptographic: it detects accidental differences only.
 */
static inline uint64_t plait_hash(uint64_t hash, uint64_t value) {
  /* The added constant is large so that no small value, such as a rank, leaves a small hash
   * unchanged. */
  hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15) + UINT64_C(0xd1b54a32d192ed03);
  return hash ^ (hash >> 29);
}

static inline uint64_t plait_hash_bytes(uint64_t hash, const void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) hash = plait_hash(hash, ((const uint8_t *)bytes)[i]);
  return hash;
}

#endif
