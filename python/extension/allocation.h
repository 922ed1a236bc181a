/* Memory from plait_alloc, as an object with a buffer. */
#ifndef PLAIT_PYTHON_ALLOCATION_H
#define PLAIT_PYTHON_ALLOCATION_H

#include "module.h"

extern PyType_Spec allocation_spec;
extern PyTypeObject *allocation_type;

/* Takes the memory, even if it fails. */
PyObject *allocation_new(void *data, Py_ssize_t bytes);

#endif
