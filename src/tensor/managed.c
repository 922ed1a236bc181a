/* DLPack's managed tensors: their deleters, versions and flags. */
#include "tensor/managed.h"

#include "base/error.h"
#include "tensor/dtype.h"

static plait_status check_pointers(const void *managed, const DLTensor **tensor) {
  if (tensor) *tensor = NULL;
  if (managed && tensor) return PLAIT_OK;
  return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", managed ? "tensor" : "the managed tensor");
}

plait_status plait_managed_borrow(const DLManagedTensor *managed, const DLTensor **tensor) {
  plait_status status = check_pointers(managed, tensor);
  if (status == PLAIT_OK) *tensor = &managed->dl_tensor;
  return status;
}

plait_status plait_versioned_borrow(const struct DLManagedTensorVersioned *managed,
                                    plait_access access, const DLTensor **tensor) {
  plait_status status = check_pointers(managed, tensor);
  if (status != PLAIT_OK) return status;
  const plait_versioned_tensor *versioned = (const plait_versioned_tensor *)managed;
  if (access != PLAIT_ACCESS_READ && access != PLAIT_ACCESS_WRITE)
    return plait_fail(PLAIT_ERR_ARGUMENT, "access is %d, which is neither read nor write", access);
  if (versioned->major != 1)
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "version is DLPack %u.%u, but plait reads 1.x",
                      versioned->major, versioned->minor);
  if (access == PLAIT_ACCESS_WRITE && versioned->flags & PLAIT_FLAG_READ_ONLY)
    return plait_fail(PLAIT_ERR_ARGUMENT, "flags: a read-only tensor cannot be an output");
  if (access == PLAIT_ACCESS_WRITE && versioned->flags & PLAIT_FLAG_IS_COPY)
    return plait_fail(
        PLAIT_ERR_ARGUMENT,
        "flags: a copy cannot be an output, since its owner would not see the result");
  if (versioned->flags & PLAIT_FLAG_SUB_BYTE_PADDED && versioned->tensor.dtype.bits < 8)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "flags: each %s is padded to a byte, but plait takes them packed",
                      plait_dtype_describe(versioned->tensor.dtype).text);
  *tensor = &versioned->tensor;
  return PLAIT_OK;
}

void plait_managed_release(DLManagedTensor *managed) {
  if (managed && managed->deleter) managed->deleter(managed);
}

void plait_versioned_release(struct DLManagedTensorVersioned *managed) {
  const plait_versioned_tensor *versioned = (const plait_versioned_tensor *)managed;
  if (versioned && versioned->deleter) versioned->deleter(managed);
}
