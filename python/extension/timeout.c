/* Checks a timeout before the library sees it, so that a refused one is never left with the thread.
 */
#include "timeout.h"

#include "errors.h"

int timeout_parse(PyObject *object, double *seconds) {
  *seconds = 0;
  if (object == Py_None) return 0;
  double given = PyFloat_AsDouble(object);
  if (given > 0) {
    *seconds = given;
    return 0;
  }
  if (PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear();
    PyErr_Format(PyExc_TypeError, "the timeout must be a number of seconds, not %R", object);
    return -1;
  }
  char message[96];
  PyOS_snprintf(message, sizeof message,
                "the timeout is %g, but it must be above 0; math.inf means none", given);
  raise_status(PLAIT_ERR_ARGUMENT, message);
  return -1;
}

PyObject *timeout_check(PyObject *Py_UNUSED(module), PyObject *object) {
  double seconds;
  return timeout_parse(object, &seconds) < 0 ? NULL : Py_NewRef(Py_None);
}
