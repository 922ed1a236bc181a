/* The owner of memory from plait_alloc. Each array in that memory holds a reference to it. */
#include "allocation.h"

#include <plait/plait.h>

#include "instance.h"

typedef struct {
  PyObject base;
  void *data;
  Py_ssize_t bytes;
} allocation;

PyTypeObject *allocation_type;

static void release(void *data) {
  PyThreadState *thread = PyEval_SaveThread();
  plait_free(data);
  PyEval_RestoreThread(thread);
}

PyObject *allocation_new(void *data, Py_ssize_t bytes) {
  allocation *self = PyObject_New(allocation, allocation_type);
  if (!self) {
    release(data);
    return NULL;
  }
  self->data = data;
  self->bytes = bytes;
  return (PyObject *)self;
}

static void allocation_dealloc(allocation *self) {
  release(self->data);
  free_instance((PyObject *)self);
}

static int allocation_get_buffer(allocation *self, Py_buffer *view, int flags) {
  return PyBuffer_FillInfo(view, (PyObject *)self, self->data, self->bytes, 0, flags);
}

static PyType_Slot slots[] = {
    {Py_tp_dealloc, allocation_dealloc}, {Py_bf_getbuffer, allocation_get_buffer}, {0}};

PyType_Spec allocation_spec = {.name = "plait._core.Allocation",
                               .basicsize = sizeof(allocation),
                               .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                               .slots = slots};
