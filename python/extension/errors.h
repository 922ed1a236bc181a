/* Turns the library's statuses into Python exceptions. If an exception is already set, these keep
 * it: it came from a callback, such as the handler of Ctrl-C, and is the real cause. */
#ifndef PLAIT_PYTHON_ERRORS_H
#define PLAIT_PYTHON_ERRORS_H

#include <Python.h>
#include <plait/plait.h>

/* Both raise the exception for the status, and return NULL. `cause` may be NULL. */
PyObject *raise_status(plait_status status, const char *message);
PyObject *raise_status_from(plait_status status, const char *message, PyObject *cause);

/* Returns None for PLAIT_OK. Otherwise raises this thread's last error and returns NULL. */
PyObject *none_or_raise(plait_status status);

/* Clears the exception that is set, and returns it. */
PyObject *take_exception(void);

#endif
