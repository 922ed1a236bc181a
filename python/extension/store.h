/* A plait_store over a Python object that has set(key, value) and get(key). */
#ifndef PLAIT_PYTHON_STORE_H
#define PLAIT_PYTHON_STORE_H

#include "module.h"

/* It borrows the object. What a method raises stays set on the calling thread. */
plait_store store_over(PyObject *object);

#endif
