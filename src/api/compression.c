/* The form, and the residual. */
#include "api/compression.h"

#include <inttypes.h>

#include "base/error.h"
#include "tensor/check.h"
#include "tensor/overlap.h"

#define COMPRESSIBLE "float32, float64, float16 or bfloat16"

static plait_status check_form(plait_compression form, plait_call *call) {
  if (!plait_compression_name(form))
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "the form of compression is %d, which is none of PLAIT_COMPRESS_NONE, "
                      "PLAIT_COMPRESS_BFLOAT16 and PLAIT_COMPRESS_INT8",
                      form);
  if (form == PLAIT_COMPRESS_NONE) return PLAIT_OK;
  if (call->reducer.type != PLAIT_REDUCTION_SUM && call->reducer.type != PLAIT_REDUCTION_AVG)
    return plait_fail(PLAIT_ERR_UNSUPPORTED,
                      "only the built-in sum and avg can be compressed, and not %s\"%s\"",
                      call->reducer.type == PLAIT_REDUCTION_CUSTOM ? "the custom reduction " : "",
                      call->reducer.name);
  if (!plait_compression_takes(call->signature.dtype))
    return plait_fail(PLAIT_ERR_UNSUPPORTED, "only " COMPRESSIBLE " can be compressed, and not %s",
                      plait_dtype_describe(call->signature.dtype).text);
  call->signature.compression = (uint8_t)form;
  return PLAIT_OK;
}

static plait_status check_residual(const DLTensor *tensor, plait_call *call, plait_view *residual) {
  const plait_view *in = call->in.views, *out = call->out.views;
  plait_status status = plait_view_init(residual, tensor, "residual", true);
  if (status != PLAIT_OK) return status;
  if (!plait_compression_takes(residual->dtype) || residual->dtype.lanes != in->dtype.lanes)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "the dtype of residual is %s, but must be " COMPRESSIBLE "%s",
                      plait_dtype_describe(residual->dtype).text,
                      residual->dtype.lanes != in->dtype.lanes ? ", with the lanes of in" : "");
  if (residual->count != in->count)
    return plait_fail(PLAIT_ERR_ARGUMENT,
                      "residual has %" PRIu64 " elements, but in has %" PRIu64
                      "; the counts must be equal",
                      residual->count, in->count);
  bool overlaps_in = plait_views_share_memory(residual, in);
  if (overlaps_in || plait_views_share_memory(residual, out))
    return plait_fail(PLAIT_ERR_ARGUMENT, "residual overlaps %s", overlaps_in ? "in" : "out");
  call->residual = residual;
  return PLAIT_OK;
}

plait_status plait_compression_arguments_check(plait_compression form, const DLTensor *residual,
                                               plait_coll_request *request) {
  plait_status status = check_form(form, &request->call);
  if (status != PLAIT_OK || !residual) return status;
  return check_residual(residual, &request->call, &request->views[2]);
}
