/* Seeded numbers, the same on every platform. */
#ifndef PLAIT_TESTS_TENSOR_RANDOM_H
#define PLAIT_TESTS_TENSOR_RANDOM_H

#include "base/common.h"

static inline uint64_t random_below(uint64_t *seed, uint64_t limit) {
  return (plait_hash(plait_hash(0, ++*seed), 0) >> 8) % limit;
}

static inline int64_t random_between(uint64_t *seed, int64_t lowest, int64_t highest) {
  return lowest + (int64_t)random_below(seed, (uint64_t)(highest - lowest + 1));
}

static inline void random_fill(uint64_t *seed, void *bytes, size_t size) {
  for (size_t i = 0; i < size; i++) ((uint8_t *)bytes)[i] = (uint8_t)random_below(seed, 256);
}

#endif
