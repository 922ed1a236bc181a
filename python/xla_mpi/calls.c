/* The collectives, sends and receives that XLA makes, as calls of plait. */
#include <plait/plait.h>
#include <stdlib.h>

#include "../extension/jax_registry.h"
#include "abi.h"
#include "group.h"

typedef const DLDataType *datatype;
typedef const char *operation;

#define DATATYPE(name, code, bits) \
  ABI_EXPORT const datatype MPIABI_##name = &(const DLDataType) { code, bits, 1 }
DATATYPE(BYTE, kDLUInt, 8);
DATATYPE(INT8_T, kDLInt, 8);
DATATYPE(INT16_T, kDLInt, 16);
DATATYPE(INT32_T, kDLInt, 32);
DATATYPE(INT64_T, kDLInt, 64);
DATATYPE(UINT8_T, kDLUInt, 8);
DATATYPE(UINT16_T, kDLUInt, 16);
DATATYPE(UINT32_T, kDLUInt, 32);
DATATYPE(UINT64_T, kDLUInt, 64);
DATATYPE(FLOAT, kDLFloat, 32);
DATATYPE(DOUBLE, kDLFloat, 64);
DATATYPE(C_COMPLEX, kDLComplex, 64);
DATATYPE(C_DOUBLE_COMPLEX, kDLComplex, 128);

ABI_EXPORT const operation MPIABI_SUM = "sum", MPIABI_PROD = "prod", MPIABI_MIN = "min",
                           MPIABI_MAX = "max";

/* The ABI's other datatypes are NULL, and become a dtype that plait refuses. */
#define TENSOR(buffer, count, type)                         \
  (&(DLTensor){.data = (void *)(buffer),                    \
               .device = {kDLCPU, 0},                       \
               .ndim = 1,                                   \
               .dtype = (type) ? *(type) : (DLDataType){0}, \
               .shape = &(int64_t){count}})

static int fail_without_communicator(const group *on) {
  if (on == &unknown_group) return abi_fail("%s", unknown_group_message);
  return abi_fail("plait, %s: this process has left JAX's job", on->name);
}

static int result_of(const group *on, plait_status status) {
  if (status == PLAIT_OK) return ABI_SUCCESS;
  return abi_fail("plait, %s: %s", on->name, plait_last_error());
}

static int finish(const group *on, plait_jax_entry *entry, plait_status status) {
  plait_jax_release(entry);
  return result_of(on, status);
}

ABI_EXPORT int MPIABI_Allreduce(const void *in, void *out, int count, datatype type, operation op,
                                const group *on) {
  plait_comm *comm;
  plait_jax_entry *entry = plait_jax_acquire(on->number, &comm);
  if (!entry) return fail_without_communicator(on);
  return finish(on, entry,
                plait_allreduce(comm, TENSOR(in, count, type), TENSOR(out, count, type),
                                plait_reduction_find(op), NULL));
}

ABI_EXPORT int MPIABI_Allgather(const void *in, int in_count, datatype in_type, void *out,
                                int out_count, datatype out_type, const group *on) {
  plait_comm *comm;
  plait_jax_entry *entry = plait_jax_acquire(on->number, &comm);
  if (!entry) return fail_without_communicator(on);
  return finish(on, entry,
                plait_allgather(comm, TENSOR(in, in_count, in_type),
                                TENSOR(out, (int64_t)out_count * on->size, out_type), NULL));
}

ABI_EXPORT int MPIABI_Reduce_scatter(const void *in, void *out, const int *counts, datatype type,
                                     operation op, const group *on) {
  for (int rank = 1; rank < on->size; rank++)
    if (counts[rank] != counts[0]) return abi_fail("plait: MPI_Reduce_scatter needs equal counts");
  plait_comm *comm;
  plait_jax_entry *entry = plait_jax_acquire(on->number, &comm);
  if (!entry) return fail_without_communicator(on);
  return finish(on, entry,
                plait_reduce_scatter(comm, TENSOR(in, (int64_t)counts[0] * on->size, type),
                                     TENSOR(out, counts[0], type), plait_reduction_find(op), NULL));
}

/* XLA starts some sends and receives, and then waits for each on the same thread. At the first
 * failure it drops the rest and frees their buffers. So a wait is for all of the thread's requests,
 * and no failure is returned before they have ended. */
typedef struct pending {
  const group *on;
  plait_jax_entry *entry;
  plait_comm *comm;
  plait_request *request;
  struct pending *next;
} pending;

static _Thread_local pending *started;

/* If `result` is a failure, the requests are aborted, and its message stays. */
static int wait_for_all(int result) {
  while (started) {
    pending *each = started;
    started = each->next;
    if (result != ABI_SUCCESS) plait_comm_abort(each->comm);
    plait_status status = plait_wait(each->request);
    if (result == ABI_SUCCESS) result = result_of(each->on, status);
    plait_jax_release(each->entry);
    free(each);
  }
  return result;
}

typedef plait_status (*transfer)(plait_comm *, const DLTensor *, int32_t, int32_t,
                                 plait_request **);

static int start(transfer call, const DLTensor *tensor, int peer, int tag, const group *on) {
  pending *made = malloc(sizeof *made);
  if (!made) return wait_for_all(abi_fail("plait: out of memory"));
  *made = (pending){.on = on, .next = started};
  made->entry = plait_jax_acquire(on->number, &made->comm);
  int result = made->entry ? result_of(on, call(made->comm, tensor, peer, tag, &made->request))
                           : fail_without_communicator(on);
  if (result == ABI_SUCCESS) {
    started = made;
    return ABI_SUCCESS;
  }
  if (made->entry) plait_jax_release(made->entry);
  free(made);
  return wait_for_all(result);
}

ABI_EXPORT int MPIABI_Isend(const void *in, int count, datatype type, int to, int tag,
                            const group *on, void **request) {
  *request = NULL;
  return start(plait_send, TENSOR(in, count, type), to, tag, on);
}

ABI_EXPORT int MPIABI_Irecv(void *out, int count, datatype type, int from, int tag, const group *on,
                            void **request) {
  *request = NULL;
  return start(plait_recv, TENSOR(out, count, type), from, tag, on);
}

ABI_EXPORT int MPIABI_Wait(void **request, void *ignored_status) {
  (void)request, (void)ignored_status;
  return wait_for_all(ABI_SUCCESS);
}

ABI_EXPORT int MPIABI_Sendrecv(const void *in, int in_count, datatype in_type, int to, int in_tag,
                               void *out, int out_count, datatype out_type, int from, int out_tag,
                               const group *on, void *ignored_status) {
  (void)ignored_status;
  int result = start(plait_recv, TENSOR(out, out_count, out_type), from, out_tag, on);
  if (result == ABI_SUCCESS)
    result = start(plait_send, TENSOR(in, in_count, in_type), to, in_tag, on);
  return wait_for_all(result);
}
