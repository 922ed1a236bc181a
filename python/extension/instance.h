/* The last step in deallocating an instance of one of the extension's types. */
#ifndef PLAIT_PYTHON_INSTANCE_H
#define PLAIT_PYTHON_INSTANCE_H

#include <Python.h>

/* An instance of a heap type holds a reference to its type. */
static inline void free_instance(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

#endif
