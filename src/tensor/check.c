/* Checks a DLTensor, and merges its dimensions into a view. */
#include "tensor/check.h"

#include <inttypes.h>

#include "base/error.h"
#include "tensor/overlap.h"

/* No address space is larger, and sums of a few such extents, counted in bits, fit an int64_t. */
#define MAX_BYTES (UINT64_C(1) << 56)

static bool is_host_memory(int device_type) {
  return device_type == kDLCPU || device_type == kDLCUDAHost || device_type == kDLROCMHost ||
         device_type == kDLCUDAManaged;
}

static plait_status check_fields(const DLTensor *tensor, const char *name) {
  if (!tensor) return plait_fail(PLAIT_ERR_ARGUMENT, "%s is NULL", name);
  if (!is_host_memory((int)tensor->device.device_type))
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "%s: device.device_type is %d, a GPU's or another device's memory; plait "
                      "takes host memory (CPU, pinned or managed)",
                      name, (int)tensor->device.device_type);
  if (tensor->ndim < 0 || tensor->ndim > PLAIT_MAX_DIMENSIONS)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: ndim is %d, but a tensor has 0 to %d dimensions",
                      name, tensor->ndim, PLAIT_MAX_DIMENSIONS);
  if (tensor->ndim && !tensor->shape)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: shape is NULL, but ndim is %d", name, tensor->ndim);
  return plait_dtype_is_usable(tensor->dtype) ? PLAIT_OK : plait_dtype_refuse(tensor->dtype, name);
}

/* The view reaches `below` bytes down from its first element, and `above` bytes up. */
static plait_status check_addresses(const DLTensor *tensor, const char *name, uint64_t below,
                                    uint64_t above) {
  uintptr_t base, end;
  if (!tensor->data)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: data is NULL, but the tensor has elements", name);
  if (tensor->byte_offset > MAX_BYTES ||
      __builtin_add_overflow((uintptr_t)tensor->data, tensor->byte_offset, &base))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: byte_offset %" PRIu64 " overflows an address", name,
                      tensor->byte_offset);
  if (below >= base || __builtin_add_overflow(base, above, &end))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: shape and strides overflow the address space", name);
  return PLAIT_OK;
}

/* Adds an outer dimension. It is merged with the previous one if its stride continues where that
 * one ends. */
static void add_dimension(plait_view *view, int64_t length, int64_t stride) {
  plait_dimension *next = &view->dimensions[view->dimension_count];
  if (view->dimension_count && stride == next[-1].stride * next[-1].length) {
    next[-1].length *= length;
  } else {
    *next = (plait_dimension){length, stride};
    view->dimension_count++;
  }
}

__attribute__((noinline)) static plait_status init_strided(plait_view *view, const DLTensor *tensor,
                                                           const char *name, bool written) {
  int64_t bits = plait_dtype_bits(view->dtype);
  uint64_t below = 0, above = 0;
  view->run = 1;
  for (int i = tensor->ndim - 1; i >= 0; i--) {
    int64_t length = tensor->shape[i], stride = tensor->strides[i], step, reach;
    if (length == 1) continue;
    if (!view->dimension_count && (uint64_t)stride == view->run) {
      view->run *= (uint64_t)length;
      continue;
    }
    if (__builtin_mul_overflow(stride, bits, &step) ||
        __builtin_mul_overflow(step / 8, length - 1, &reach) ||
        (reach < 0 ? (below -= (uint64_t)reach) : (above += (uint64_t)reach)) > MAX_BYTES)
      return plait_fail(PLAIT_ERR_ARGUMENT,
                        "%s: strides[%d] is %" PRId64 ", so the tensor's extent overflows", name, i,
                        stride);
    if (step % 8)
      return plait_fail(PLAIT_ERR_UNSUPPORTED,
                        "%s: strides[%d] is %" PRId64
                        ", which leads into the middle of a byte of packed %s",
                        name, i, stride, plait_dtype_describe(view->dtype).text);
    add_dimension(view, length, step / 8);
  }
  plait_status status =
      check_addresses(tensor, name, below, above + plait_dtype_bytes(view->dtype, view->run));
  if (status != PLAIT_OK) return status;
  view->base += tensor->byte_offset;
  if (written && plait_view_overlaps_itself(view))
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: strides make an output overlap itself", name);
  return PLAIT_OK;
}

__attribute__((noinline)) static plait_status init_any(plait_view *view, const DLTensor *tensor,
                                                       const char *name, bool written) {
  plait_status status = check_fields(tensor, name);
  if (status != PLAIT_OK) return status;

  uint64_t count = 1, bits;
  bool dense = true, empty = false, overflows = false;
  for (int i = tensor->ndim - 1; i >= 0; i--) {
    int64_t length = tensor->shape[i];
    if (length < 0)
      return plait_fail(PLAIT_ERR_ARGUMENT, "%s: shape[%d] is negative (%" PRId64 ")", name, i,
                        length);
    if (tensor->strides && length != 1) dense &= (uint64_t)tensor->strides[i] == count;
    empty |= !length;
    overflows |= __builtin_mul_overflow(count, (uint64_t)length, &count);
  }
  plait_view_init_dense(view, tensor->data, tensor->dtype, count);
  if (empty) return PLAIT_OK;
  if (overflows || __builtin_mul_overflow(count, plait_dtype_bits(tensor->dtype), &bits) ||
      bits / 8 > MAX_BYTES)
    return plait_fail(PLAIT_ERR_ARGUMENT, "%s: shape overflows the limit of 2^56 bytes", name);
  if (!dense) return init_strided(view, tensor, name, written);

  status = check_addresses(tensor, name, 0, (bits + 7) / 8);
  if (status == PLAIT_OK) view->base += tensor->byte_offset;
  return status;
}

/* For a small message the full checks would be a tenth of the call, so a packed vector, which is
 * the usual case, skips them. These bounds rule out every overflow. */
plait_status plait_view_init(plait_view *view, const DLTensor *tensor, const char *name,
                             bool written) {
  if (!tensor || tensor->ndim != 1 || !tensor->shape || tensor->device.device_type != kDLCPU ||
      !plait_dtype_is_usable(tensor->dtype) || (tensor->strides && tensor->strides[0] != 1) ||
      (uint64_t)tensor->shape[0] > UINT32_MAX || tensor->byte_offset != 0 ||
      (uintptr_t)tensor->data - 1 >= MAX_BYTES)
    return init_any(view, tensor, name, written);
  plait_view_init_dense(view, tensor->data, tensor->dtype, (uint64_t)tensor->shape[0]);
  return PLAIT_OK;
}
