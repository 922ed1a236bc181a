/* Reaches an object's memory in one of three ways, cheapest first: the buffer protocol, DLPack's C
 * exchange API, and __dlpack__. The functions for the first two return 1 on success, 0 if the next
 * way should be tried, and -1 on an error. */
#include "tensor.h"

#include <string.h>

#include "callbacks.h"
#include "errors.h"
#include "tensor/managed.h"

/* The start of DLPackExchangeAPI, which headers before DLPack 1.2 lack. */
typedef struct {
  uint32_t major, minor;
  void *previous;
  void (*allocate)(void);
  int (*from_object)(void *object, struct DLManagedTensorVersioned **tensor);
} exchange_table;

enum { CODE_OPAQUE = 3, CODE_COMPLEX = 5, CODE_BOOL = 6 };

static PyObject *exchange_name, *dlpack_name, *negative_name, *conjugate_name;
static PyObject *no_arguments, *version_keyword;

int tensor_prepare_names(void) {
  exchange_name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  dlpack_name = PyUnicode_InternFromString("__dlpack__");
  negative_name = PyUnicode_InternFromString("is_neg");
  conjugate_name = PyUnicode_InternFromString("is_conj");
  no_arguments = PyTuple_New(0);
  version_keyword = Py_BuildValue("{s(ii)}", "max_version", 1, 1);
  return PyErr_Occurred() ? -1 : 0;
}

static int refuse(plait_status status, const char *message) {
  raise_status(status, message);
  return -1;
}

static int refuse_read_only(void) {
  return refuse(PLAIT_ERR_ARGUMENT, "the output is read-only; pass a writable array as `out`");
}

/* The dtype for sub-byte elements that are each padded to a byte. The byte is treated as a vector
 * whose first lane is the element. The other lanes are reduced too, and the producer ignores them.
 */
static DLDataType padded(DLDataType dtype) {
  if (dtype.bits == 0 || dtype.bits >= 8 || dtype.lanes != 1) return dtype;
  if (8 % dtype.bits != 0) return (DLDataType){CODE_OPAQUE, 8, 1};
  return (DLDataType){dtype.code, dtype.bits, 8 / dtype.bits};
}

static bool dtype_of_format(const char *format, Py_ssize_t bytes, DLDataType *dtype) {
  if (!format) format = "B";
  if (*format == '@' || *format == '=' || *format == (PY_LITTLE_ENDIAN ? '<' : '>')) format++;
  bool complex = *format == 'Z';
  format += complex;
  if (!format[0] || format[1]) return false;
  if (strchr("fde", *format))
    dtype->code = complex ? CODE_COMPLEX : kDLFloat;
  else if (strchr("bhilqn", *format))
    dtype->code = kDLInt;
  else if (strchr("BHILQNc", *format))
    dtype->code = kDLUInt;
  else if (*format == '?')
    dtype->code = CODE_BOOL;
  else
    return false;
  dtype->bits = (uint8_t)(8 * bytes);
  dtype->lanes = 1;
  return true;
}

/* For NumPy arrays whose dtype no format describes, such as those of ml_dtypes. */
static int dtype_of_array(PyObject *object, DLDataType *dtype) {
  PyObject *found = PyObject_CallFunction(callbacks.describe_dtype, "(O)", object);
  if (!found) return -1;
  int result = 0;
  if (found != Py_None)
    result = PyArg_ParseTuple(found, "bbH", &dtype->code, &dtype->bits, &dtype->lanes) ? 1 : -1;
  Py_DECREF(found);
  if (result == 1) *dtype = padded(*dtype);
  return result;
}

static int view_buffer(tensor_hold *hold, DLTensor *view) {
  const Py_buffer *buffer = &hold->buffer;
  int64_t *dimensions = hold->inline_dimensions;
  if (buffer->ndim > TENSOR_INLINE_DIMENSIONS) {
    dimensions = hold->dimensions = PyMem_Calloc(2 * (size_t)buffer->ndim, sizeof *dimensions);
    if (!dimensions) return refuse(PLAIT_ERR_NO_MEMORY, "out of memory for a shape");
  }
  view->data = buffer->buf;
  view->device = (DLDevice){kDLCPU, 0};
  view->ndim = buffer->ndim;
  view->shape = dimensions;
  view->strides = buffer->strides ? dimensions + buffer->ndim : NULL;
  view->byte_offset = 0;
  for (int i = 0; i < buffer->ndim; i++) {
    view->shape[i] = buffer->shape[i];
    if (!view->strides) continue;
    if (buffer->shape[i] > 1 && buffer->strides[i] % buffer->itemsize != 0)
      return refuse(PLAIT_ERR_UNSUPPORTED,
                    "the array's strides are not whole elements; pass a contiguous copy");
    view->strides[i] = buffer->strides[i] / buffer->itemsize;
  }
  return 1;
}

static int borrow_buffer(PyObject *object, bool writable, tensor_hold *hold, DLTensor *view) {
  if (!PyObject_CheckBuffer(object)) return 0;
  Py_buffer *buffer = &hold->buffer;
  if (PyObject_GetBuffer(object, buffer, PyBUF_RECORDS_RO) < 0 ||
      !dtype_of_format(buffer->format, buffer->itemsize, &view->dtype)) {
    PyErr_Clear();
    PyBuffer_Release(buffer);
    int found = dtype_of_array(object, &view->dtype);
    if (found != 1) return found;
    if (PyObject_GetBuffer(object, buffer, PyBUF_STRIDES) < 0) return -1;
  }
  if (writable && buffer->readonly) return refuse_read_only();
  return view_buffer(hold, view);
}

static int view_versioned(const void *managed, bool writable, DLTensor *view) {
  const plait_versioned_tensor *tensor = managed;
  if (tensor->major != 1) return refuse(PLAIT_ERR_UNSUPPORTED, "the tensor is not of DLPack 1.x");
  if (writable && tensor->flags & PLAIT_FLAG_READ_ONLY) return refuse_read_only();
  if (writable && tensor->flags & PLAIT_FLAG_IS_COPY)
    return refuse(PLAIT_ERR_ARGUMENT, "the output exports a copy, so the result would be lost");
  *view = tensor->tensor;
  if (tensor->flags & PLAIT_FLAG_SUB_BYTE_PADDED) view->dtype = padded(view->dtype);
  return 1;
}

/* PyTorch negates and conjugates lazily, which DLPack cannot express. */
static bool method_returns_true(PyObject *object, PyObject *method) {
  PyObject *answer = PyObject_CallMethodObjArgs(object, method, NULL);
  bool yes = answer == Py_True;
  Py_XDECREF(answer);
  PyErr_Clear();
  return yes;
}

static int borrow_through_exchange_api(PyObject *object, bool writable, tensor_hold *hold,
                                       DLTensor *view) {
  PyObject *capsule = PyObject_GetAttr((PyObject *)Py_TYPE(object), exchange_name);
  const exchange_table *table =
      capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
  Py_XDECREF(capsule);
  if (!table || table->major != 1 || table->from_object(object, &hold->exchanged) != 0) {
    PyErr_Clear();
    return 0;
  }
  return view_versioned(hold->exchanged, writable, view);
}

/* The capsule is kept unconsumed, so its destructor calls the deleter. */
static int borrow_capsule(PyObject *object, bool writable, tensor_hold *hold, DLTensor *view) {
  PyObject *export = PyObject_GetAttr(object, dlpack_name);
  if (!export) {
    if (PyErr_ExceptionMatches(PyExc_AttributeError))
      PyErr_Format(PyExc_TypeError,
                   "%R is not a tensor: it has neither __dlpack__ nor a buffer of numbers",
                   (PyObject *)Py_TYPE(object));
    return -1;
  }
  hold->capsule = PyObject_Call(export, no_arguments, version_keyword);
  if (!hold->capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
    PyErr_Clear(); /* a producer from before DLPack 1.0 */
    hold->capsule = PyObject_CallNoArgs(export);
  }
  Py_DECREF(export);
  if (!hold->capsule) return -1;

  if (PyCapsule_IsValid(hold->capsule, "dltensor_versioned"))
    return view_versioned(PyCapsule_GetPointer(hold->capsule, "dltensor_versioned"), writable,
                          view);
  if (!PyCapsule_IsValid(hold->capsule, "dltensor")) {
    PyErr_Format(PyExc_TypeError, "__dlpack__ of %R gave no unused DLPack capsule",
                 (PyObject *)Py_TYPE(object));
    return -1;
  }
  /* This capsule has no flags. JAX's arrays export it, and they are immutable. They are
   * recognised by supporting the buffer protocol and yet having given no writable buffer. */
  if (writable && PyObject_CheckBuffer(object)) return refuse_read_only();
  *view = ((DLManagedTensor *)PyCapsule_GetPointer(hold->capsule, "dltensor"))->dl_tensor;
  return 1;
}

int tensor_borrow(PyObject *object, bool writable, tensor_hold *hold, DLTensor *view) {
  int result = borrow_buffer(object, writable, hold, view);
  if (result != 0) return result < 0 ? -1 : 0;
  result = borrow_through_exchange_api(object, writable, hold, view);
  if (result == 0) result = borrow_capsule(object, writable, hold, view);
  if (result < 0) return -1;
  if (method_returns_true(object, negative_name) ||
      (view->dtype.code == CODE_COMPLEX && method_returns_true(object, conjugate_name)))
    return refuse(PLAIT_ERR_UNSUPPORTED,
                  "the tensor has its negative or conjugate bit set, so its memory does not hold "
                  "its values; pass tensor.resolve_neg().resolve_conj()");
  return 0;
}

void tensor_release(tensor_hold *hold) {
  PyBuffer_Release(&hold->buffer);
  Py_XDECREF(hold->capsule);
  plait_versioned_release(hold->exchanged);
  PyMem_Free(hold->dimensions);
}
