/* The package's Python functions that the extension calls. The package registers them when it is
 * imported, so the extension never imports the modules that import it. */
#ifndef PLAIT_PYTHON_CALLBACKS_H
#define PLAIT_PYTHON_CALLBACKS_H

#include <Python.h>

typedef struct {
  PyObject *make_error;        /* errors.from_status */
  PyObject *describe_dtype;    /* _dtypes.of_array */
  PyObject *resolve_reduction; /* reductions.resolve */
  PyObject *describe_message;  /* _dtypes.describe_message */
  PyObject *make_pickler;      /* _pickling.make_pickler */
  PyObject *issue_with_scalar; /* _scalars.issue */
  PyObject *numpy_scalar_type; /* numpy.generic, which says what needs that */
} python_callbacks;

extern python_callbacks callbacks;

/* _core.set_callbacks, which takes the functions in the order above. */
PyObject *callbacks_set(PyObject *module, PyObject *arguments);

#endif
