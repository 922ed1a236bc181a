/* plait.Request: a call that has started and does not block. */
#ifndef PLAIT_PYTHON_REQUEST_H
#define PLAIT_PYTHON_REQUEST_H

#include "call.h"
#include "handle.h"

extern PyType_Spec request_spec;
extern PyTypeObject *request_type;

/* Starts the call. Needs no GIL. */
plait_status request_start(call *pending, plait_comm *comm);
/* Takes ownership of a call that has started. */
PyObject *request_new(handle *owner, call *pending);

PyObject *request_next_ended(PyObject *module, PyObject *unused);
PyObject *request_stop_watching(PyObject *module, PyObject *unused);
/* For a forked child, which has none of the threads that use the queue. */
void request_reset_ended_queue(void);

#endif
