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

#endif
