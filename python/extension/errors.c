/* The exception classes themselves are in errors.py. */
#include "errors.h"

#include "callbacks.h"

PyObject *raise_status_from(plait_status status, const char *message, PyObject *cause) {
  if (PyErr_Occurred()) return NULL;
  PyObject *error = PyObject_CallFunction(callbacks.make_error, "(iyO)", status, message,
                                          cause ? cause : Py_None);
  if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
  Py_XDECREF(error);
  return NULL;
}

PyObject *raise_status(plait_status status, const char *message) {
  return raise_status_from(status, message, NULL);
}

PyObject *none_or_raise(plait_status status) {
  if (status != PLAIT_OK || PyErr_Occurred()) return raise_status(status, plait_last_error());
  Py_RETURN_NONE;
}

PyObject *take_exception(void) {
  PyObject *type, *value, *traceback;
  PyErr_Fetch(&type, &value, &traceback);
  PyErr_NormalizeException(&type, &value, &traceback);
  if (traceback) PyException_SetTraceback(value, traceback);
  Py_XDECREF(traceback);
  Py_DECREF(type);
  return value;
}
