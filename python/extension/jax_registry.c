/* A list of entries under one lock. plait/_xla/registry.py adds and removes them. */
#include "jax_registry.h"

#include <pthread.h>
#include <stdlib.h>

struct plait_jax_entry {
  int64_t number;
  plait_comm *comm;
  int users;
  plait_jax_entry *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unused = PTHREAD_COND_INITIALIZER;
static plait_jax_entry *entries;
static int64_t last_number;

static plait_jax_entry **find(int64_t number) {
  plait_jax_entry **position = &entries;
  while (*position && (*position)->number != number) position = &(*position)->next;
  return position;
}

/* Returns the communicator's number, or 0 if memory has run out. */
PLAIT_API int64_t plait_jax_register(plait_comm *comm) {
  plait_jax_entry *made = malloc(sizeof *made);
  if (!made) return 0;
  pthread_mutex_lock(&lock);
  int64_t number = ++last_number;
  *made = (plait_jax_entry){.number = number, .comm = comm, .next = entries};
  entries = made;
  pthread_mutex_unlock(&lock);
  return number;
}

/* After this no program uses the communicator. If one is inside a call, the communicator is
 * aborted. */
PLAIT_API void plait_jax_unregister(int64_t number) {
  pthread_mutex_lock(&lock);
  plait_jax_entry **position = find(number), *removed = *position;
  if (removed) {
    *position = removed->next;
    if (removed->users) plait_comm_abort(removed->comm);
    while (removed->users) pthread_cond_wait(&unused, &lock);
  }
  pthread_mutex_unlock(&lock);
  free(removed);
}

plait_jax_entry *plait_jax_acquire(int64_t number, plait_comm **comm) {
  pthread_mutex_lock(&lock);
  plait_jax_entry *found = *find(number);
  if (found) found->users++;
  pthread_mutex_unlock(&lock);
  *comm = found ? found->comm : NULL;
  return found;
}

void plait_jax_release(plait_jax_entry *entry) {
  pthread_mutex_lock(&lock);
  if (--entry->users == 0) pthread_cond_broadcast(&unused);
  pthread_mutex_unlock(&lock);
}
