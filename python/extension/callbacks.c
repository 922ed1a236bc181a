/* Keeps the registered functions for as long as the process runs. */
#include "callbacks.h"

python_callbacks callbacks;

static void replace(PyObject **callback, PyObject *function) {
  PyObject *previous = *callback;
  *callback = Py_NewRef(function);
  Py_XDECREF(previous);
}

PyObject *callbacks_set(PyObject *Py_UNUSED(module), PyObject *arguments) {
  python_callbacks given;
  if (!PyArg_ParseTuple(arguments, "OOOOOOO!:set_callbacks", &given.make_error,
                        &given.describe_dtype, &given.resolve_reduction, &given.describe_message,
                        &given.make_pickler, &given.issue_with_scalar, &PyType_Type,
                        &given.numpy_scalar_type))
    return NULL;
  replace(&callbacks.make_error, given.make_error);
  replace(&callbacks.describe_dtype, given.describe_dtype);
  replace(&callbacks.resolve_reduction, given.resolve_reduction);
  replace(&callbacks.describe_message, given.describe_message);
  replace(&callbacks.make_pickler, given.make_pickler);
  replace(&callbacks.issue_with_scalar, given.issue_with_scalar);
  replace(&callbacks.numpy_scalar_type, given.numpy_scalar_type);
  Py_RETURN_NONE;
}
