/* The reduction of one call: a built-in one, a C function or a Python function. */
#ifndef PLAIT_PYTHON_REDUCTION_H
#define PLAIT_PYTHON_REDUCTION_H

#include <Python.h>
#include <plait/plait.h>
#include <stdbool.h>

/* A call's reduction, and the references that keep it valid. It starts zeroed, and must not be
 * moved while it is in use. */
typedef struct {
  const plait_reduction *chosen;
  plait_reduction *created;
  PyObject *function; /* what is called, or what keeps a C function loaded */
  PyObject *failure;  /* what a Python function raised */
  size_t element_bytes;
} reduction_hold;

/* `tensor` and `dtype` are the call's input. Returns 0, or -1 with an exception set. Either
 * way, reduction_release must follow. */
int reduction_choose(PyObject *op, PyObject *tensor, DLDataType dtype, reduction_hold *hold);
void reduction_release(reduction_hold *hold);

/* Whether this thread is inside a user's Python reduction, from which plait must not be called. */
bool reduction_is_running(void);

#endif
