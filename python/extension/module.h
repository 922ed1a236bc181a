/* What every part of plait._core needs: Python's stable ABI, errors, and the process's identity. */
#ifndef PLAIT_PYTHON_MODULE_H
#define PLAIT_PYTHON_MODULE_H

#include <Python.h>
#include <plait/plait.h>
#include <stdbool.h>

/* Counts the forks that led to this process. An object made under another count is a parent's. */
extern unsigned fork_generation;

/* Calls a function of one of the package's Python modules, with arguments as for Py_BuildValue. */
PyObject *call_package(const char *module, const char *function, const char *format, ...);

/* Raises the status's exception and returns NULL. An exception that is set already came from a
 * callback, such as Ctrl-C's handler, and stays. */
PyObject *raise_status(plait_status status, const char *message);

/* None, or NULL after raising this thread's last error. */
PyObject *none_or_raise(plait_status status);

void free_instance(PyObject *self);

#endif
