/* Making a pickler takes longer than pickling a small object, so one is kept for the next call. The
 * same steps in Python would add a tenth to the time of a whole call. */
#include "pack.h"

#include <stdbool.h>
#include <string.h>

#include "callbacks.h"
#include "errors.h"

/* The items of the tuple that _pickling.make_pickler gives. */
enum { DUMP, CLEAR_MEMO, PIECES, ARRAYS };
/* A pickler's memo never shrinks, so one that has made a longer pickle would slow the later ones.
 */
enum { MOST_BYTES_OF_A_KEPT_PICKLER = 4096 };

static PyObject *idle_pickler; /* NULL while it is in use */

static bool succeeded(PyObject *result) {
  Py_XDECREF(result);
  return result != NULL;
}

static PyObject *join(PyObject *pieces) {
  if (PyList_Size(pieces) == 1) return Py_NewRef(PyList_GetItem(pieces, 0));
  PyObject *empty = PyBytes_FromString("");
  PyObject *joined = empty ? PyObject_CallMethod(empty, "join", "(O)", pieces) : NULL;
  Py_XDECREF(empty);
  return joined;
}

/* Unpickling stops at the pickle's end, so it ignores what follows. */
static PyObject *pad(PyObject *pickle) {
  char header[HEADER_BYTES] = {0};
  memcpy(header, PyBytes_AsString(pickle), (size_t)PyBytes_Size(pickle));
  return PyBytes_FromStringAndSize(header, sizeof header);
}

static PyObject *list_parts(PyObject *pickle, PyObject *arrays) {
  PyObject *parts = PyList_GetSlice(arrays, 0, PY_SSIZE_T_MAX);
  if (parts && PyList_Insert(parts, 0, pickle) < 0) Py_CLEAR(parts);
  return parts;
}

/* Clearing the memo may run Python code, and with it another thread. */
static int keep(PyObject *pickler) {
  if (!succeeded(PyObject_CallNoArgs(PyTuple_GetItem(pickler, CLEAR_MEMO))) ||
      PyList_SetSlice(PyTuple_GetItem(pickler, PIECES), 0, PY_SSIZE_T_MAX, NULL) < 0)
    return -1;
  if (!idle_pickler) idle_pickler = Py_NewRef(pickler);
  return 0;
}

static PyObject *pack_with(PyObject *pickler, PyObject *object, bool pads) {
  PyObject *pieces = PyTuple_GetItem(pickler, PIECES), *arrays = PyTuple_GetItem(pickler, ARRAYS);
  if (!succeeded(PyObject_CallFunctionObjArgs(PyTuple_GetItem(pickler, DUMP), object, NULL)))
    return NULL;
  PyObject *pickle = join(pieces);
  if (!pickle) return NULL;
  Py_ssize_t bytes = PyBytes_Size(pickle);
  bool has_arrays = PyList_Size(arrays) > 0;
  PyObject *packed;
  if (has_arrays || bytes > (pads ? HEADER_BYTES : MOST_HEADER_BYTES))
    packed = list_parts(pickle, arrays);
  else
    packed = pads ? pad(pickle) : Py_NewRef(pickle);
  Py_DECREF(pickle);
  if (packed && !has_arrays && bytes <= MOST_BYTES_OF_A_KEPT_PICKLER && keep(pickler) < 0)
    Py_CLEAR(packed);
  return packed;
}

static PyObject *pack(PyObject *object, bool pads) {
  PyObject *pickler = idle_pickler;
  idle_pickler = NULL;
  if (!pickler) pickler = PyObject_CallNoArgs(callbacks.make_pickler);
  PyObject *packed = pickler ? pack_with(pickler, object, pads) : NULL;
  if (!packed && PyErr_ExceptionMatches(PyExc_Exception)) packed = take_exception();
  Py_XDECREF(pickler);
  return packed;
}

PyObject *pack_for_collective(PyObject *Py_UNUSED(module), PyObject *object) {
  return pack(object, true);
}

PyObject *pack_for_send(PyObject *Py_UNUSED(module), PyObject *object) {
  return pack(object, false);
}
