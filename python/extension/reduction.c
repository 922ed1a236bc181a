/* Turns a call's `op` into a plait_reduction. What needs NumPy is in reductions.py. */
#include "reduction.h"

#include <string.h>

#include "callbacks.h"
#include "errors.h"

static _Thread_local bool running;

bool reduction_is_running(void) { return running; }

static void keep_failure(reduction_hold *hold) {
  PyObject *failure = take_exception();
  if (!hold->failure) hold->failure = Py_NewRef(failure);
  Py_DECREF(failure);
}

/* The function gets copies, because it or its traceback may keep its arguments after plait has
 * freed its buffers. */
static int32_t reduce_in_python(void *x, const void *y, size_t n, void *user) {
  reduction_hold *hold = user;
  Py_ssize_t bytes = (Py_ssize_t)(n * hold->element_bytes);
  PyGILState_STATE state = PyGILState_Ensure();
  running = true;
  PyObject *left = PyByteArray_FromStringAndSize(x, bytes);
  PyObject *done =
      left ? PyObject_CallFunction(hold->function, "ON", left, PyBytes_FromStringAndSize(y, bytes))
           : NULL;
  int32_t failed = !done;
  if (failed)
    keep_failure(hold);
  else
    memcpy(x, PyByteArray_AsString(left), (size_t)bytes);
  Py_XDECREF(done);
  Py_XDECREF(left);
  running = false;
  PyGILState_Release(state);
  return failed;
}

static int create(PyObject *resolved, DLDataType dtype, reduction_hold *hold) {
  const char *name;
  PyObject *function, *address, *user;
  if (!PyArg_ParseTuple(resolved, "sOOO", &name, &function, &address, &user)) return -1;
  plait_reduce_fn native = (plait_reduce_fn)PyLong_AsVoidPtr(address);
  void *native_user = PyLong_AsVoidPtr(user);
  if (PyErr_Occurred()) return -1;
  hold->function = Py_NewRef(function);
  hold->element_bytes = (size_t)dtype.bits * dtype.lanes / 8;
  hold->chosen = hold->created = plait_reduction_create(name);
  plait_status status = PLAIT_ERR_ARGUMENT;
  if (hold->created)
    status = native ? plait_reduction_set(hold->created, dtype, native, native_user)
                    : plait_reduction_set(hold->created, dtype, reduce_in_python, hold);
  if (status == PLAIT_OK) return 0;
  raise_status(status, plait_last_error());
  return -1;
}

static const plait_reduction *find(PyObject *op) {
  const char *name = PyUnicode_Check(op) ? PyUnicode_AsUTF8AndSize(op, NULL) : NULL;
  return name ? plait_reduction_find(name) : NULL;
}

int reduction_choose(PyObject *op, PyObject *tensor, DLDataType dtype, reduction_hold *hold) {
  hold->chosen = find(op);
  if (hold->chosen) return 0;
  if (PyErr_Occurred()) return -1;
  PyObject *resolved = PyObject_CallFunction(callbacks.resolve_reduction, "(OOz)", op, tensor,
                                             plait_dtype_name(dtype));
  if (!resolved) return -1;
  hold->chosen = find(resolved);
  int result = hold->chosen ? 0 : create(resolved, dtype, hold);
  Py_DECREF(resolved);
  return result;
}

void reduction_release(reduction_hold *hold) {
  if (hold->created) plait_reduction_destroy(hold->created);
  Py_XDECREF(hold->function);
  Py_XDECREF(hold->failure);
}
