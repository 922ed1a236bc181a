/* Makes the calls of plait.jax in compiled programs, on XLA's threads and without the GIL. */
#include "../plait/jax/bridge.h"

#include <plait/plait.h>
#include <string.h>

#include "jax_registry.h"

/* _native.py has the same names and fields, in the same order. */
enum { ALLREDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, ALLTOALL };
typedef struct {
  int64_t communicator, kind, root, code, bits;
  char reduction[8];
} call;

static plait_status issue(plait_comm *comm, const call *what, plait_jax_array in,
                          plait_jax_array out) {
  DLTensor from = {.data = in.data,
                   .device = {kDLCPU, 0},
                   .ndim = 1,
                   .dtype = {(uint8_t)what->code, (uint8_t)what->bits, 1},
                   .shape = &in.count};
  DLTensor to = from;
  to.data = out.data;
  to.shape = &out.count;
  const plait_reduction *r = what->reduction[0] ? plait_reduction_find(what->reduction) : NULL;
  int32_t root = (int32_t)what->root;
  switch (what->kind) {
    case ALLREDUCE:
      return plait_allreduce(comm, &from, &to, r, NULL);
    case REDUCE:
      if (root == plait_comm_rank(comm)) return plait_reduce(comm, &from, &to, r, root, NULL);
      if (out.count) memset(out.data, 0, (size_t)(out.count * what->bits + 7) / 8);
      return plait_reduce(comm, &from, NULL, r, root, NULL);
    case REDUCE_SCATTER:
      return plait_reduce_scatter(comm, &from, &to, r, NULL);
    case BROADCAST: /* XLA was told that the result is the operand's buffer */
      return plait_broadcast(comm, &to, root, NULL);
    case ALLGATHER:
      return plait_allgather(comm, &from, &to, NULL);
    default:
      return plait_alltoall(comm, &from, &to, NULL);
  }
}

const char *plait_jax_run(const void *description, plait_jax_array in, plait_jax_array out) {
  const call *what = description;
  plait_comm *comm;
  plait_jax_entry *entry = plait_jax_acquire(what->communicator, &comm);
  if (!entry) return "this program's plait communicator is closed";
  plait_status status = issue(comm, what, in, out);
  plait_jax_release(entry);
  return status == PLAIT_OK ? NULL : plait_last_error();
}
