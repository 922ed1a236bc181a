/* Makes a plait_store from a Python object that has set(key, value) and get(key). */
#ifndef PLAIT_PYTHON_STORE_H
#define PLAIT_PYTHON_STORE_H

#include <Python.h>
#include <plait/plait.h>

/* The store borrows the object. An exception that a method raises stays set on the calling thread.
 */
plait_store store_wrap(PyObject *object);

#endif
