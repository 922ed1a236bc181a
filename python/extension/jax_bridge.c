/* Makes the calls of compiled JAX programs, on XLA's threads and without the GIL. A program may
 * outlive its communicator, so it refers to that by a number, which is never reused. */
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

typedef struct registration {
  int64_t number;
  plait_comm *comm;
  int users;
  struct registration *next;
} registration;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unused = PTHREAD_COND_INITIALIZER;
static registration *registrations;
static int64_t last_number;

static registration **find(int64_t number) {
  registration **position = &registrations;
  while (*position && (*position)->number != number) position = &(*position)->next;
  return position;
}

/* Returns the communicator's number, or 0 if memory has run out. */
PLAIT_JAX_API int64_t plait_jax_register(plait_comm *comm) {
  registration *made = malloc(sizeof *made);
  if (!made) return 0;
  pthread_mutex_lock(&lock);
  int64_t number = ++last_number;
  *made = (registration){.number = number, .comm = comm, .next = registrations};
  registrations = made;
  pthread_mutex_unlock(&lock);
  return number;
}

/* After this no program uses the communicator. If one is inside a call, the communicator is
 * aborted. */
PLAIT_JAX_API void plait_jax_unregister(int64_t number) {
  pthread_mutex_lock(&lock);
  registration **position = find(number), *removed = *position;
  if (removed) {
    *position = removed->next;
    if (removed->users) plait_comm_abort(removed->comm);
    while (removed->users) pthread_cond_wait(&unused, &lock);
  }
  pthread_mutex_unlock(&lock);
  free(removed);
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
  registration *found = *find(what->communicator);
  if (found) found->users++;
  pthread_mutex_unlock(&lock);
  if (!found) return "this program's plait communicator is closed";

  plait_status status = issue(found->comm, what, in, out);

  pthread_mutex_lock(&lock);
  if (--found->users == 0) pthread_cond_broadcast(&unused);
  pthread_mutex_unlock(&lock);
  return status == PLAIT_OK ? NULL : plait_last_error();
}
