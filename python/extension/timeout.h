/* The `timeout` argument of a call. */
#ifndef PLAIT_PYTHON_TIMEOUT_H
#define PLAIT_PYTHON_TIMEOUT_H

#include <Python.h>
#include <plait/plait.h>

/* Sets `seconds`, to 0 for None. Returns 0, or -1 with an exception set. */
int timeout_parse(PyObject *object, double *seconds);
/* _core.check_timeout, which raises what timeout_parse would. */
PyObject *timeout_check(PyObject *module, PyObject *object);

/* Gives this thread's next call a timeout from timeout_parse. That call must follow directly:
 * Python code in between could make another, or raise. Needs no GIL. */
static inline void timeout_apply(double seconds) {
  if (seconds > 0) plait_set_next_timeout(seconds);
}

#endif
