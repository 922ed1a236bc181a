/* Makes a view of a DLTensor that a program has passed. */
#ifndef PLAIT_TENSOR_CHECK_H
#define PLAIT_TENSOR_CHECK_H

#include "tensor/view.h"

/* Validates `tensor`, which may be NULL. An error message calls it `name`. A view that will be
 * written must not overlap itself. */
plait_status plait_view_init(plait_view *view, const DLTensor *tensor, const char *name,
                             bool written);

#endif
