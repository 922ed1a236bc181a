/* The handler that XLA calls for every collective. _native.py compiles it against the installed
 * jaxlib. Operands and results are a token and an array; the one attribute describes the call. */
#include <stddef.h>

#include "bridge.h"
#include "xla/ffi/api/c_api.h"

static plait_jax_array array_of(const XLA_FFI_Buffer *buffer) {
  plait_jax_array array = {buffer->data, 1};
  for (int64_t i = 0; i < buffer->rank; i++) array.count *= buffer->dims[i];
  return array;
}

XLA_FFI_Error *plait_jax_handler(XLA_FFI_CallFrame *frame) {
  if (frame->extension_start && frame->extension_start->type == XLA_FFI_Extension_Metadata) {
    XLA_FFI_Metadata *metadata = ((XLA_FFI_Metadata_Extension *)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){.struct_size = XLA_FFI_Api_Version_STRUCT_SIZE,
                                                  .major_version = XLA_FFI_API_MAJOR,
                                                  .minor_version = XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return NULL;
  }

  const XLA_FFI_Array *description = frame->attrs.attrs[0];
  const char *failure = plait_jax_run(description->data, array_of(frame->args.args[1]),
                                      array_of(frame->rets.rets[1]));
  if (!failure) return NULL;
  return frame->api->XLA_FFI_Error_Create(
      &(XLA_FFI_Error_Create_Args){.struct_size = XLA_FFI_Error_Create_Args_STRUCT_SIZE,
                                   .message = failure,
                                   .errc = XLA_FFI_Error_Code_ABORTED});
}
