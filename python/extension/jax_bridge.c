/* Makes the calls of compiled JAX programs, on XLA's threads and without the GIL. A program may
 * outlive its communicator, so it knows it by a number that is never given out twice. */
#include "../plait/jax/bridge.h"

#include <plait/plait.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

/* _native.py has the same names and fields, in the same order. */
enum { ALLREDUCE, REDUCE, REDUCE_SCATTER, BROADCAST, ALLGATHER, ALLTOALL };
typedef struct {
  int64_t communicator, kind, root, code, bits;
  char reduction[8];
} call;

typedef struct loan {
  int64_t number;
  plait_comm *comm;
  int users;
  struct loan *next;
} loan;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unused = PTHREAD_COND_INITIALIZER;
static loan *loans;
static int64_t last_number;

static loan **find(int64_t number) {
  loan **place = &loans;
  while (*place && (*place)->number != number) place = &(*place)->next;
  return place;
}

/* The communicator's number, or 0 without memory. */
PLAIT_JAX_API int64_t plait_jax_lend(plait_comm *comm) {
  loan *made = malloc(sizeof *made);
  if (!made) return 0;
  pthread_mutex_lock(&lock);
  int64_t number = ++last_number;
  *made = (loan){.number = number, .comm = comm, .next = loans};
  loans = made;
  pthread_mutex_unlock(&lock);
  return number;
}

/* Afterwards no program touches the communicator. One that is inside a call is aborted. */
PLAIT_JAX_API void plait_jax_take_back(int64_t number) {
  pthread_mutex_lock(&lock);
  loan **place = find(number), *ended = *place;
  if (ended) {
    *place = ended->next;
    if (ended->users) plait_comm_abort(ended->comm);
    while (ended->users) pthread_cond_wait(&unused, &lock);
  }
  pthread_mutex_unlock(&lock);
  free(ended);
}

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
  pthread_mutex_lock(&lock);
  loan *held = *find(what->communicator);
  if (held) held->users++;
  pthread_mutex_unlock(&lock);
  if (!held) return "this program's plait communicator is closed";

  plait_status status = issue(held->comm, what, in, out);

  pthread_mutex_lock(&lock);
  if (--held->users == 0) pthread_cond_broadcast(&unused);
  pthread_mutex_unlock(&lock);
  return status == PLAIT_OK ? NULL : plait_last_error();
}
