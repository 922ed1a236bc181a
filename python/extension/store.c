/* The callbacks of a Python store. They run on the caller's thread, with the GIL released. */
#include "store.h"

#include <string.h>

static plait_status store_set(void *user, const char *key, const void *value, size_t size) {
  PyGILState_STATE state = PyGILState_Ensure();
  if (!PyErr_Occurred())
    Py_XDECREF(PyObject_CallMethod(user, "set", "sN", key,
                                   PyBytes_FromStringAndSize(value, (Py_ssize_t)size)));
  plait_status status = PyErr_Occurred() ? PLAIT_ERR_SYSTEM : PLAIT_OK;
  PyGILState_Release(state);
  return status;
}

static plait_status store_get(void *user, const char *key, double Py_UNUSED(seconds), void *value,
                              size_t capacity, size_t *size) {
  PyGILState_STATE state = PyGILState_Ensure();
  PyObject *found = PyErr_Occurred() ? NULL : PyObject_CallMethod(user, "get", "s", key);
  plait_status status = found == Py_None ? PLAIT_ERR_TIMEOUT : PLAIT_ERR_SYSTEM;
  char *bytes;
  Py_ssize_t length;
  if (found && found != Py_None && PyBytes_AsStringAndSize(found, &bytes, &length) == 0) {
    *size = (size_t)length;
    if (capacity) memcpy(value, bytes, *size < capacity ? *size : capacity);
    status = PLAIT_OK;
  }
  Py_XDECREF(found);
  PyGILState_Release(state);
  return status;
}

plait_store store_wrap(PyObject *object) {
  return (plait_store){sizeof(plait_store), object, store_set, store_get};
}
