/* plait._core.Handle: a plait_comm that is safe to close, share between threads and fork with. */
#ifndef PLAIT_PYTHON_HANDLE_H
#define PLAIT_PYTHON_HANDLE_H

#include "module.h"

/* The GIL guards every field. */
typedef struct {
  PyObject base;
  plait_comm *comm;
  bool closed;
  int users;              /* threads inside the library; after a close, the last one destroys */
  unsigned generation;    /* the fork_generation that made it */
  struct call *abandoned; /* in flight, though nobody has their requests */
  int calls_until_sweep;
  PyObject *weak_references;
} handle;

extern PyType_Spec handle_spec;
extern PyTypeObject *handle_type;

PyObject *handle_create(PyObject *module, PyObject *arguments, PyObject *keywords);

static inline bool handle_is_inherited(const handle *self) {
  return self->generation != fork_generation;
}

/* 0, or -1 with an exception set if this process or this callback must not enter the library. */
int handle_check_caller(const handle *self);

#endif
