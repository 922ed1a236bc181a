/* Checks what a compressed call has beyond the arguments of the exact one. */
#ifndef PLAIT_API_COMPRESSION_H
#define PLAIT_API_COMPRESSION_H

#include "coll/call.h"

/* For a request whose tensors and reduction have been checked. */
plait_status plait_compression_arguments_check(plait_compression form, const DLTensor *residual,
                                               plait_coll_request *request);

#endif
