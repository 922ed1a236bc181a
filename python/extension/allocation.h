/* Memory from plait_alloc, as an object with the buffer protocol. */
#ifndef PLAIT_PYTHON_ALLOCATION_H
#define PLAIT_PYTHON_ALLOCATION_H

#include <Python.h>

extern PyType_Spec allocation_spec;
extern PyTypeObject *allocation_type;

/* Takes ownership of the memory, and frees it if the object cannot be made. */
PyObject *allocation_new(void *data, Py_ssize_t bytes);

#endif
