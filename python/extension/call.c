/* Parses a call's Python arguments, and passes them to the matching function of the library. */
#include "call.h"

#include <stdlib.h>

#include "callbacks.h"
#include "errors.h"
#include "pack.h"
#include "tensor/dtype.h"
#include "timeout.h"

enum {
  KIND,
  TIMEOUT,
  INPUT,
  OUTPUT,
  OP,
  PEER,
  TAG,
  INPUT_COUNTS,
  OUTPUT_COUNTS,
  SOURCE,
  RECV_TAG,
  ARGUMENTS
};

static int parse_int32(PyObject *object, const char *what, int32_t *value) {
  if (!PyIndex_Check(object)) {
    PyErr_Format(PyExc_TypeError, "the %s must be an integer, not %R", what, object);
    return -1;
  }
  int overflow;
  long wide = PyLong_AsLongAndOverflow(object, &overflow);
  if (wide == -1 && PyErr_Occurred()) return -1;
  *value = (int32_t)wide;
  if (!overflow && wide == *value) return 0;
  PyErr_Format(PyExc_OverflowError, "the %s %S does not fit in 32 bits", what, object);
  return -1;
}

/* Only None stands for any rank. The library refuses every other number that is no rank. */
static int parse_source(PyObject *object, int32_t *source) {
  *source = PLAIT_ANY_SOURCE;
  if (object == Py_None) return 0;
  if (parse_int32(object, "source", source) < 0) return -1;
  if (*source != PLAIT_ANY_SOURCE) return 0;
  raise_status(PLAIT_ERR_ARGUMENT, "the source is negative; None stands for any rank");
  return -1;
}

static int parse_peers_and_tags(call *self, PyObject *const *given) {
  call_kind kind = self->kind;
  PyObject *peer = given[PEER];
  if (kind == CALL_REDUCE || kind == CALL_BROADCAST || kind == CALL_GATHER || kind == CALL_SCATTER)
    return parse_int32(peer, "root", &self->peer);
  if (kind < CALL_SEND) return 0;
  int result = kind < CALL_RECV_HEADER ? parse_int32(peer, "destination", &self->peer)
                                       : parse_source(peer, &self->peer);
  if (result < 0 || parse_int32(given[TAG], "tag", &self->tag) < 0) return -1;
  if (kind != CALL_SENDRECV && kind != CALL_SENDRECV_HEADER) return 0;
  if (parse_source(given[SOURCE], &self->source) < 0) return -1;
  return parse_int32(given[RECV_TAG], "recv_tag", &self->recv_tag);
}

static int parse_counts(PyObject *object, int32_t ranks, int64_t **counts) {
  if (object == Py_None) return 0;
  Py_ssize_t length = PySequence_Size(object);
  if (length < 0) return -1;
  if (length != ranks) {
    char message[96];
    PyOS_snprintf(message, sizeof message, "there are %zd counts for %d ranks", length, ranks);
    raise_status(PLAIT_ERR_ARGUMENT, message);
    return -1;
  }
  *counts = PyMem_Calloc((size_t)ranks, sizeof **counts);
  if (!*counts) PyErr_NoMemory();
  for (int32_t rank = 0; *counts && rank < ranks && !PyErr_Occurred(); rank++) {
    PyObject *item = PySequence_GetItem(object, rank);
    if (item) (*counts)[rank] = PyLong_AsLongLong(item);
    Py_XDECREF(item);
  }
  return PyErr_Occurred() ? -1 : 0;
}

/* Borrows one input and its output. An object that is both is borrowed once. */
static int borrow_pair(call *self, size_t index, PyObject *input, PyObject *output) {
  int missing = (input == Py_None) + (output == Py_None);
  if (missing > (self->kind == CALL_ALLREDUCE_LIST ? 0 : 1)) {
    PyErr_SetString(PyExc_TypeError, "None is not a tensor");
    return -1;
  }
  DLTensor *input_view = &self->inputs[index], *output_view = &self->outputs[index];
  if (output != Py_None && tensor_borrow(output, true, &self->holds[self->held++], output_view) < 0)
    return -1;
  if (input == output)
    *input_view = *output_view;
  else if (input != Py_None)
    return tensor_borrow(input, false, &self->holds[self->held++], input_view);
  return 0;
}

static int borrow_all(call *self, PyObject *input, PyObject *output) {
  self->inputs = (DLTensor *)&self->holds[2 * self->count];
  self->outputs = self->inputs + self->count;
  if (self->kind == CALL_SENDRECV_HEADER || self->kind == CALL_RECV_HEADER) {
    self->header = PyMem_Malloc(MOST_HEADER_BYTES);
    if (!self->header) return PyErr_NoMemory(), -1;
  }
  if (self->kind == CALL_BARRIER || self->kind == CALL_PROBE || self->kind == CALL_RECV_HEADER)
    return 0;
  if (self->kind != CALL_ALLREDUCE_LIST) return borrow_pair(self, 0, input, output);
  for (size_t i = 0; i < self->count; i++) {
    PyObject *each_input = PyTuple_GetItem(input, (Py_ssize_t)i);
    PyObject *each_output = PyTuple_GetItem(output, (Py_ssize_t)i);
    if (!each_input || !each_output || borrow_pair(self, i, each_input, each_output) < 0) return -1;
  }
  return 0;
}

static int choose_reduction(call *self, PyObject *op, PyObject *input) {
  if (self->kind > CALL_REDUCE_SCATTER) return 0;
  if (self->count == 0) return reduction_choose(op, Py_None, (DLDataType){0}, &self->reduction);
  PyObject *first = self->kind == CALL_ALLREDUCE_LIST ? PyTuple_GetItem(input, 0) : input;
  return reduction_choose(op, first, self->inputs[0].dtype, &self->reduction);
}

call *call_parse(PyObject *const *arguments, Py_ssize_t count, int32_t ranks) {
  PyObject *given[ARGUMENTS];
  for (int i = 0; i < ARGUMENTS; i++) given[i] = i < count ? arguments[i] : Py_None;
  int32_t kind = -1;
  if (parse_int32(given[KIND], "kind", &kind) < 0) return NULL;
  Py_ssize_t tensors = kind == CALL_ALLREDUCE_LIST ? PyTuple_Size(given[INPUT]) : 1;
  if (tensors < 0) return NULL;

  size_t each = sizeof(tensor_hold) + sizeof(DLTensor);
  call *self = PyMem_Calloc(1, sizeof *self + 2 * (size_t)tensors * each);
  if (!self) return (call *)PyErr_NoMemory();
  self->kind = (call_kind)kind;
  self->count = (size_t)tensors;
  self->info.struct_size = sizeof self->info;
  if (timeout_parse(given[TIMEOUT], &self->timeout) < 0 ||
      borrow_all(self, given[INPUT], given[OUTPUT]) < 0 ||
      choose_reduction(self, given[OP], given[INPUT]) < 0 ||
      parse_peers_and_tags(self, given) < 0 ||
      parse_counts(given[INPUT_COUNTS], ranks, &self->input_counts) < 0 ||
      parse_counts(given[OUTPUT_COUNTS], ranks, &self->output_counts) < 0) {
    call_free(self);
    return NULL;
  }
  if (given[INPUT] == Py_None) self->inputs = NULL;
  if (given[OUTPUT] == Py_None) self->outputs = NULL;
  return self;
}

bool call_is_collective(PyObject *const *arguments, Py_ssize_t count) {
  return count > KIND && PyLong_Check(arguments[KIND]) &&
         PyLong_AsUnsignedLongMask(arguments[KIND]) < CALL_SEND;
}

/* NumPy's type for a string of bytes is a scalar too, but plait takes it as bytes. */
static bool is_scalar(PyObject *object) {
  if (PyObject_TypeCheck(object, (PyTypeObject *)callbacks.numpy_scalar_type))
    return !PyBytes_Check(object);
  return PyLong_Check(object) || PyFloat_Check(object) || PyComplex_Check(object);
}

bool call_has_scalar(PyObject *const *arguments, Py_ssize_t count) {
  if (count <= OUTPUT) return false;
  PyObject *input = arguments[INPUT];
  if (!PyTuple_CheckExact(input)) return is_scalar(input);
  if (!PyLong_Check(arguments[KIND]) ||
      PyLong_AsUnsignedLongMask(arguments[KIND]) != CALL_ALLREDUCE_LIST)
    return false;
  for (Py_ssize_t i = 0; i < PyTuple_Size(input); i++)
    if (is_scalar(PyTuple_GetItem(input, i))) return true;
  return false;
}

static plait_status receive_header(call *self, plait_comm *comm, int32_t source, int32_t tag) {
  DLTensor room = {.data = self->header,
                   .device = {kDLCPU, 0},
                   .ndim = 1,
                   .dtype = {kDLUInt, 8, 1},
                   .shape = &(int64_t){MOST_HEADER_BYTES}};
  return plait_recv_up_to(comm, &room, source, tag, &self->info, NULL);
}

/* plait_sendrecv would need the length of the header that comes. */
static plait_status exchange_headers(call *self, plait_comm *comm) {
  bool is_rank = self->source >= 0 && self->source < plait_comm_size(comm);
  if (!is_rank && self->source != PLAIT_ANY_SOURCE) /* it is refused, and nothing is sent */
    return receive_header(self, comm, self->source, self->recv_tag);
  plait_request *send;
  plait_status status = plait_send(comm, self->inputs, self->peer, self->tag, &send);
  if (status != PLAIT_OK) return status;
  timeout_apply(self->timeout);
  status = receive_header(self, comm, self->source, self->recv_tag);
  plait_status sent = plait_wait(send);
  return sent == PLAIT_OK ? status : sent;
}

plait_status call_issue(call *self, plait_comm *comm, plait_request **request) {
  const DLTensor *in = self->inputs, *out = self->outputs;
  const int64_t *in_counts = self->input_counts, *out_counts = self->output_counts;
  const plait_reduction *r = self->reduction.chosen;
  timeout_apply(self->timeout);
  switch (self->kind) {
    case CALL_ALLREDUCE:
      return plait_allreduce(comm, in, out, r, request);
    case CALL_ALLREDUCE_LIST:
      return plait_allreduce_list(comm, in, out, self->count, r, request);
    case CALL_REDUCE:
      return plait_reduce(comm, in, out, r, self->peer, request);
    case CALL_SCAN:
      return plait_scan(comm, in, out, r, request);
    case CALL_EXSCAN:
      return plait_exscan(comm, in, out, r, request);
    case CALL_REDUCE_SCATTER:
      return in_counts ? plait_reduce_scatterv(comm, in, out, in_counts, r, request)
                       : plait_reduce_scatter(comm, in, out, r, request);
    case CALL_BROADCAST:
      return plait_broadcast(comm, out ? out : in, self->peer, request);
    case CALL_BARRIER:
      return plait_barrier(comm, request);
    case CALL_ALLGATHER:
      return out_counts ? plait_allgatherv(comm, in, out, out_counts, request)
                        : plait_allgather(comm, in, out, request);
    case CALL_ALLTOALL:
      return in_counts || out_counts
                 ? plait_alltoallv(comm, in, in_counts, out, out_counts, request)
                 : plait_alltoall(comm, in, out, request);
    case CALL_GATHER:
      return out_counts ? plait_gatherv(comm, in, out, out_counts, self->peer, request)
                        : plait_gather(comm, in, out, self->peer, request);
    case CALL_SCATTER:
      return in_counts ? plait_scatterv(comm, in, out, in_counts, self->peer, request)
                       : plait_scatter(comm, in, out, self->peer, request);
    case CALL_SEND:
      return plait_send(comm, in, self->peer, self->tag, request);
    case CALL_SENDRECV:
      return plait_sendrecv(comm, in, self->peer, self->tag, out, self->source, self->recv_tag,
                            &self->info.source, request);
    case CALL_SENDRECV_HEADER:
      return exchange_headers(self, comm);
    case CALL_RECV_HEADER:
      return receive_header(self, comm, self->peer, self->tag);
    case CALL_RECV:
      self->info.source = self->peer;
      return self->peer == PLAIT_ANY_SOURCE
                 ? plait_recv_any(comm, out, &self->info.source, self->tag, request)
                 : plait_recv(comm, out, self->peer, self->tag, request);
    case CALL_RECV_UP_TO:
      return plait_recv_up_to(comm, out, self->peer, self->tag, &self->info, request);
    case CALL_PROBE:
      return plait_probe(comm, self->peer, self->tag, &self->info, request);
  }
  return PLAIT_ERR_ARGUMENT;
}

PyObject *call_message_info(const call *self) {
  DLDataType dtype = self->info.dtype;
  return PyObject_CallFunction(callbacks.describe_message, "(i(iii)sL)", self->info.source,
                               dtype.code, dtype.bits, dtype.lanes,
                               plait_dtype_describe(dtype).text, (long long)self->info.count);
}

PyObject *call_result(const call *self, PyObject *const *arguments) {
  if (self->kind > CALL_RECV) return call_message_info(self);
  if (self->kind == CALL_RECV) return PyLong_FromLong(self->info.source);
  if (self->header && self->info.count > 0)
    return PyBytes_FromStringAndSize(self->header, self->info.count);
  if (self->header)
    return raise_status(PLAIT_ERR_ARGUMENT, "the message is an empty tensor, not an object");
  if (self->kind == CALL_BROADCAST) return Py_NewRef(arguments[INPUT]);
  return Py_NewRef(self->outputs ? arguments[OUTPUT] : Py_None);
}

PyObject *call_raise(call *self, plait_status status, const char *message) {
  return raise_status_from(status, message, self->reduction.failure);
}

void call_release_tensors(call *self) {
  /* A deleter may run Python code, which lets another thread enter this function for the same call.
   */
  size_t held = self->held;
  self->held = 0;
  for (size_t i = 0; i < held; i++) tensor_release(&self->holds[i]);
}

void call_free(call *self) {
  if (self->request) plait_request_release(self->request);
  call_release_tensors(self);
  reduction_release(&self->reduction);
  PyMem_Free(self->header);
  PyMem_Free(self->input_counts);
  PyMem_Free(self->output_counts);
  free(self->message);
  PyMem_Free(self);
}
