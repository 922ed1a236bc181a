/* Pickles an object for the calls of objects.py. _pickling.py describes what travels. */
#ifndef PLAIT_PYTHON_PACK_H
#define PLAIT_PYTHON_PACK_H

#include <Python.h>

/* The length of an object's header in a collective, and the most that it has in a send. */
enum { HEADER_BYTES = 512, MOST_HEADER_BYTES = 16 * 1024 };

PyObject *pack_for_collective(PyObject *module, PyObject *object);
PyObject *pack_for_send(PyObject *module, PyObject *object);

#endif
