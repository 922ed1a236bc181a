/* The reduction of one call: a built-in one, a C function or a Python function. */
#ifndef PLAIT_PYTHON_REDUCTION_H
#define PLAIT_PYTHON_REDUCTION_H

#include "module.h"

/* All zeros holds nothing. It must not move while it holds something. */
typedef struct {
  const plait_reduction *chosen;
  plait_reduction *created;
  PyObject *function; /* what is called, or what keeps a C function loaded */
  PyObject *failure;  /* what a Python function raised */
  size_t element_bytes;
} reduction_hold;

/* `tensor` and `dtype` are the call's input. 0, or -1 with an exception set. Either way the hold
 * must be released. */
int reduction_choose(PyObject *op, PyObject *tensor, DLDataType dtype, reduction_hold *hold);
void reduction_release(reduction_hold *hold);

/* Whether this thread is inside a user's Python reduction, from which plait must not be called. */
bool reduction_is_running(void);

#endif
