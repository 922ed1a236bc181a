/* One collective, send, receive or probe: its arguments, and all that must stay valid until it
 * ends. */
#ifndef PLAIT_PYTHON_CALL_H
#define PLAIT_PYTHON_CALL_H

#include <Python.h>
#include <stdatomic.h>

#include "reduction.h"
#include "tensor.h"

/* The kinds before SEND are collectives, each of which takes a sequence number. The two that end in
 * HEADER always block, take no output, and return the header of an object as bytes. */
#define CALL_KINDS(X) \
  X(ALLREDUCE)        \
  X(ALLREDUCE_LIST)   \
  X(REDUCE)           \
  X(SCAN)             \
  X(EXSCAN)           \
  X(REDUCE_SCATTER)   \
  X(BROADCAST)        \
  X(BARRIER)          \
  X(ALLGATHER)        \
  X(ALLTOALL)         \
  X(GATHER)           \
  X(SCATTER)          \
  X(SEND)             \
  X(SENDRECV)         \
  X(SENDRECV_HEADER)  \
  X(RECV_HEADER)      \
  X(RECV)             \
  X(RECV_UP_TO)       \
  X(PROBE)

#define CALL_ENUMERATOR(name) CALL_##name,
typedef enum { CALL_KINDS(CALL_ENUMERATOR) } call_kind;

typedef struct call {
  call_kind kind;
  int32_t peer; /* the root, the other rank or PLAIT_ANY_SOURCE */
  int32_t tag;
  int32_t source, recv_tag; /* of a SENDRECV, whose `peer` and `tag` are the send's */
  double timeout;           /* from timeout_parse */
  plait_message_info info;  /* of what a receive or a probe has found */
  size_t count;             /* of inputs, and of outputs */
  DLTensor *inputs, *outputs;
  int64_t *input_counts, *output_counts;
  reduction_hold reduction;
  char *header; /* room for the one that is received */

  /* For a call that does not block; see request.c. */
  plait_request *request;
  atomic_bool ended; /* once it is set, the call may be freed */
  plait_status status;
  char *message;
  struct call *next;

  size_t held;
  tensor_hold holds[]; /* 2 * count of them, followed by as many DLTensors */
} call;

/* The arguments are (kind, timeout, input, output, op, peer, tag, input_counts, output_counts,
 * source, recv_tag). Those that the kind does not use may be None or left off. If they are refused,
 * this returns NULL with an exception set. */
call *call_parse(PyObject *const *arguments, Py_ssize_t count, int32_t ranks);
/* Whether those arguments are meant for a collective, even if they were refused. */
bool call_is_collective(PyObject *const *arguments, Py_ssize_t count);
/* Whether their input is a Python or NumPy scalar, or a list that holds one. */
bool call_has_scalar(PyObject *const *arguments, Py_ssize_t count);

/* Needs no GIL. */
plait_status call_issue(call *self, plait_comm *comm, plait_request **request);

/* For a RECV_UP_TO or a PROBE that has succeeded: a new MessageInfo, or NULL with an exception set.
 */
PyObject *call_message_info(const call *self);
/* What a blocking call that has succeeded returns, in the same manner. */
PyObject *call_result(const call *self, PyObject *const *arguments);

/* Raises the call's failure, with what its Python reduction raised as the cause. Returns NULL. */
PyObject *call_raise(call *self, plait_status status, const char *message);

static inline bool call_has_ended(const call *self) { return atomic_load(&self->ended); }

void call_release_tensors(call *self);
void call_free(call *self);

#endif
