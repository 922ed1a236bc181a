/* Borrows the memory of a Python object as a DLTensor, without a copy. */
#ifndef PLAIT_PYTHON_TENSOR_H
#define PLAIT_PYTHON_TENSOR_H

#include <Python.h>
#include <plait/plait.h>
#include <stdbool.h>

enum { TENSOR_INLINE_DIMENSIONS = 4 };

/* The references that keep a borrowed DLTensor valid. It starts zeroed, and must not be moved while
 * it is in use. */
typedef struct {
  Py_buffer buffer;
  PyObject *capsule;
  struct DLManagedTensorVersioned *exchanged;
  int64_t *dimensions; /* a buffer's shape and strides, if they do not fit below */
  int64_t inline_dimensions[2 * TENSOR_INLINE_DIMENSIONS];
} tensor_hold;

int tensor_prepare_names(void);

/* Returns 0, or -1 with an exception set. Either way, tensor_release must follow. */
int tensor_borrow(PyObject *object, bool writable, tensor_hold *hold, DLTensor *view);
void tensor_release(tensor_hold *hold);

#endif
