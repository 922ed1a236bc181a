/* The Python type plait._core.Handle. */
#ifndef PLAIT_PYTHON_HANDLE_TYPE_H
#define PLAIT_PYTHON_HANDLE_TYPE_H

#include <Python.h>

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

/* _core.create and _core.join, which take the settings as keywords. */
PyObject *handle_create(PyObject *module, PyObject *arguments, PyObject *keywords);
PyObject *handle_join(PyObject *module, PyObject *arguments, PyObject *keywords);

#endif
