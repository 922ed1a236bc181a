/* The layout of a versioned tensor, whichever DLPack header is installed. */
#ifndef PLAIT_TENSOR_MANAGED_H
#define PLAIT_TENSOR_MANAGED_H

#include <plait/plait.h>

/* DLManagedTensorVersioned, which DLPack 0.6 lacks. Every major version keeps the fields before
 * `flags` where they are, so that a consumer can always release a tensor. */
typedef struct __attribute__((may_alias)) {
  uint32_t major, minor;
  void *context;
  void (*deleter)(struct DLManagedTensorVersioned *self);
  uint64_t flags;
  DLTensor tensor;
} plait_versioned_tensor;

enum { PLAIT_FLAG_READ_ONLY = 1, PLAIT_FLAG_IS_COPY = 2, PLAIT_FLAG_SUB_BYTE_PADDED = 4 };

#endif
