/* Borrows the memory of a Python object as a DLTensor, without a copy. */
#ifndef PLAIT_PYTHON_TENSOR_H
#define PLAIT_PYTHON_TENSOR_H

#include "module.h"

enum { TENSOR_INLINE_DIMENSIONS = 4 };

/* What keeps a view valid. All zeros holds nothing. It must not move while it holds something. */
typedef struct {
  Py_buffer buffer;
  PyObject *capsule;
  struct DLManagedTensorVersioned *exchanged;
  int64_t *dimensions; /* a buffer's shape and strides, if they do not fit below */
  int64_t inline_dimensions[2 * TENSOR_INLINE_DIMENSIONS];
} tensor_hold;

int tensor_prepare_names(void);

/* 0, or -1 with an exception set. Either way the hold must be released. */
int tensor_borrow(PyObject *object, bool writable, tensor_hold *hold, DLTensor *view);
void tensor_release(tensor_hold *hold);

#endif
